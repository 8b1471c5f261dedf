// Devices and graphs, which take the same calls.
#include "bindings.hpp"

namespace foveal::python {
namespace {

template <class Operation>
void submit(const Device& device, const Operation& call) {
  device.run(call);
}

template <class Operation>
void submit(Graph& graph, const Operation& call) {
  graph.capture(call);
}

template <class Target, class... Operations>
void bind_submit(nb::class_<Target>& type) {
  (type.def(
       "submit", [](Target& target, const Operations& call) { submit(target, call); },
       WithoutGil()),
   ...);
}

template <class Target>
void bind_calls(nb::class_<Target> type) {
  bind_submit<Target, Attend, Append, NormRotary, SummarizeMask, CopyRows, Pool, Score, TopK,
              Select, onnx::GroupQueryAttention, onnx::SparseAttention, onnx::Attention,
              onnx::MultiHeadAttention>(type);
  const auto merge = [](Target& target, const std::vector<Tensor>& outputs,
                        const std::vector<Tensor>& lses, const Tensor& out, const Tensor& lse) {
    submit(target,
           Merge{.part_count = static_cast<std::uint32_t>(std::min(outputs.size(), lses.size())),
                 .outputs = outputs.data(),
                 .lses = lses.data(),
                 .out = out,
                 .lse = lse});
  };
  type.def("merge", merge, WithoutGil());
}

}  // namespace

void bind_device(nb::module_& module) {
  using Info = DeviceInfo;
  nb::class_<Info>(module, "DeviceInfo")
      .def_prop_ro("name", [](const Info& info) { return std::data(info.name); })
      .def_prop_ro("description", [](const Info& info) { return std::data(info.description); })
      .def_prop_ro("driver", [](const Info& info) { return std::data(info.driver); })
      .def_ro("is_software", &Info::is_software)
      .def_ro("memory_bytes", &Info::memory_bytes);
  module.def("devices", devices, WithoutGil());

  const auto open = [](Device* device, const std::optional<std::string>& name, bool validate,
                       std::uint32_t without, std::uint32_t max_shared_bytes,
                       std::uint32_t max_workgroup_threads, double slice_seconds,
                       std::uint32_t cpu_threads, const std::optional<nb::bytes>& cache_folder,
                       nb::list warnings) {
    const auto main_thread = nb::cast<std::uintptr_t>(
        nb::module_::import_("threading").attr("main_thread")().attr("ident"));
    std::vector<std::string> messages;
    const auto collect = [](void* list, const char* message) {
      static_cast<std::vector<std::string>*>(list)->emplace_back(message);
    };
    new (device) Device({.name = name ? name->c_str() : nullptr,
                         .validate = validate,
                         .without = without,
                         .max_shared_bytes = max_shared_bytes,
                         .max_workgroup_threads = max_workgroup_threads,
                         .slice_seconds = slice_seconds,
                         .cpu_threads = cpu_threads,
                         .cache_folder = cache_folder ? cache_folder->c_str() : nullptr,
                         .warn = collect,
                         .warn_user_data = &messages,
                         .should_stop = run_signal_handlers,
                         .should_stop_user_data = pointer_to(main_thread)});
    for (const std::string& message : messages) warnings.append(nb::bytes(message.c_str()));
  };
  bind_calls(nb::class_<Device>(module, "Device")
                 .def("__init__", open, "name"_a.none(), "validate"_a, "without"_a,
                      "max_shared_bytes"_a, "max_workgroup_threads"_a, "slice_seconds"_a,
                      "cpu_threads"_a, "cache_folder"_a.none(), "warnings"_a)
                 .def("info", &Device::info)
                 .def("create_buffer", &Device::create_buffer, WithoutGil()));
  bind_calls(nb::class_<Graph>(module, "Graph")
                 .def(nb::init<const Device&>())
                 .def("replay", &Graph::replay, WithoutGil()));
}

}  // namespace foveal::python
