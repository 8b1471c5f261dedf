// The C ABI, struct for struct. All that is Pythonic is in the package around this module.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <foveal/qwen.hpp>
#include <optional>
#include <utility>

namespace nb = nanobind;
using namespace nb::literals;  // NOLINT(*-using-namespace)

namespace {

using foveal::Append;
using foveal::Attend;
using foveal::BlockLayout;
using foveal::Blocks;
using foveal::Buffer;
using foveal::Device;
using foveal::KVCache;
using foveal::NormRotary;
using foveal::RmsNorm;
using foveal::Rotary;
using foveal::SummarizeMask;
using foveal::Tensor;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// The package keeps the array alive whose address it passes.
void* pointer_to(std::uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(*-reinterpret-cast,*-int-to-ptr)
}

// What a signal handler raised, on its way through the library. Only the main thread has one.
std::optional<nb::python_error>& interruption() {
  static auto* const error = new std::optional<nb::python_error>;
  return *error;
}

void restore_interruption() {
  if (std::optional<nb::python_error>& error = interruption()) {
    error->restore();
    error.reset();
  }
}

// Python runs signal handlers on its main thread alone, so no other needs to wait for the GIL.
bool run_signal_handlers(void* main_thread) {
  if (pointer_to(PyThread_get_thread_ident()) != main_thread) return false;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() == 0) return false;
  interruption().emplace();
  return true;
}

// Has the main thread raise an exception where it next looks for signals.
void raise_later(nb::object error) {
  const auto raise = [](void* pending) {
    const nb::object exception = nb::steal(static_cast<PyObject*>(pending));
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
    return -1;
  };
  if (Py_AddPendingCall(raise, error.ptr()) != 0) {
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
  }
  error.release();
}

// Python looks for signals after each call, but not after an assignment. So it takes a property to
// raise in the function that called ours.
void bind_caller(nb::module_& module) {
  struct Caller {};
  nb::class_<Caller>(module, "Caller")
      .def(nb::init<>())
      .def_prop_rw(
          "pending_error", [](const Caller&) { return nb::none(); },
          [](Caller&, nb::object error) { raise_later(std::move(error)); });
}

void translate_error(const std::exception_ptr& pointer, void* /*payload*/) {
  try {
    std::rethrow_exception(pointer);
  } catch (const foveal::Error& error) {
    if (error.status() == FOVEAL_ERROR_INTERRUPTED) {
      restore_interruption();
      return;
    }
    const nb::object type =
        nb::module_::import_("foveal._errors").attr("BY_STATUS")[nb::int_(int{error.status()})];
    PyErr_SetString(type.ptr(), error.what());
  }
}

void bind_enums(nb::module_& module) {
  nb::enum_<foveal_dtype> dtypes(module, "DType");
  dtypes.value("F32", FOVEAL_DTYPE_F32)
      .value("F16", FOVEAL_DTYPE_F16)
      .value("BF16", FOVEAL_DTYPE_BF16)
      .value("I32", FOVEAL_DTYPE_I32)
      .value("BOOL", FOVEAL_DTYPE_BOOL)
      .value("I8", FOVEAL_DTYPE_I8)
      .value("I64", FOVEAL_DTYPE_I64)
      .value("F64", FOVEAL_DTYPE_F64)
      .value("F8_E4M3", FOVEAL_DTYPE_F8_E4M3);
  nb::class_<foveal_format>(module, "Format")
      .def_ro("name", &foveal_format::name)
      .def_ro("dtype", &foveal_format::dtype)
      .def_ro("block_channels", &foveal_format::block_channels)
      .def_ro("block_bytes", &foveal_format::block_bytes);
  nb::list formats;
  for (std::uint32_t index = 0; foveal_format_at(index) != nullptr; ++index) {
    const foveal_format* format = foveal_format_at(index);
    if (format->scales == FOVEAL_SCALES_IN_BLOCKS) dtypes.value(format->name, format->dtype);
    formats.append(*format);
  }
  module.attr("FORMATS") = formats;
  nb::enum_<foveal_kernel>(module, "Kernel", "A kernel to force; see docs/architecture.md.")
      .value("AUTO", FOVEAL_KERNEL_AUTO)
      .value("PREFILL_MATRIX", FOVEAL_KERNEL_PREFILL_MATRIX)
      .value("PREFILL_MATRIX_TALL", FOVEAL_KERNEL_PREFILL_MATRIX_TALL)
      .value("PREFILL_MATRIX_SHARED", FOVEAL_KERNEL_PREFILL_MATRIX_SHARED)
      .value("PREFILL_TILED", FOVEAL_KERNEL_PREFILL_TILED)
      .value("DECODE_MATRIX", FOVEAL_KERNEL_DECODE_MATRIX)
      .value("DECODE_TILED", FOVEAL_KERNEL_DECODE_TILED)
      .value("DECODE_SUBGROUP", FOVEAL_KERNEL_DECODE_SUBGROUP);
  nb::enum_<foveal_feature>(module, "Feature",
                            "Something that a device can be told to leave unused.")
      .value("MATRICES", FOVEAL_FEATURE_MATRICES)
      .value("LANE_LAYOUT", FOVEAL_FEATURE_LANE_LAYOUT)
      .value("HIGHER_LIMITS", FOVEAL_FEATURE_HIGHER_LIMITS);
}

void bind_memory(nb::module_& module) {
  nb::class_<Buffer>(module, "Buffer")
      .def(
          "write",
          [](const Buffer& buffer, std::uintptr_t source, std::uint64_t size_bytes,
             std::uint64_t offset_bytes) {
            buffer.write(pointer_to(source), size_bytes, offset_bytes);
          },
          WithoutGil())
      .def(
          "read",
          [](const Buffer& buffer, std::uintptr_t destination, std::uint64_t size_bytes,
             std::uint64_t offset_bytes) {
            buffer.read(pointer_to(destination), size_bytes, offset_bytes);
          },
          WithoutGil());

  const auto construct_view = [](Tensor* view, const Buffer* buffer, std::uintptr_t start,
                                 foveal_dtype dtype, const foveal::Shape& shape,
                                 const foveal::Shape& strides) {
    new (view) Tensor(buffer != nullptr ? buffer->tensor(dtype, shape, start)
                                        : foveal::tensor(pointer_to(start), dtype, shape));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) view->strides[axis] = strides.at(axis);
    view->flags = FOVEAL_TENSOR_EXACT_STRIDES;
  };
  nb::class_<Tensor>(module, "View")
      .def(nb::init<>())
      .def("__init__", construct_view, "buffer"_a.none(), "start"_a, "dtype"_a, "shape"_a,
           "strides"_a);
}

template <class Operation>
nb::class_<Operation> bind_with_batch(nb::module_& module, const char* name) {
  return nb::class_<Operation>(module, name)
      .def(nb::init<>())
      .def_rw("kv_lengths", &Operation::kv_lengths)
      .def_rw("q_lengths", &Operation::q_lengths)
      .def_rw("q_starts", &Operation::q_starts);
}

template <class Operation>
nb::class_<Operation> bind_with_cache(nb::module_& module, const char* name) {
  return bind_with_batch<Operation>(module, name)
      .def_rw("k", &Operation::k)
      .def_rw("v", &Operation::v)
      .def_rw("k_scales", &Operation::k_scales)
      .def_rw("v_scales", &Operation::v_scales)
      .def_rw("page_table", &Operation::page_table)
      .def_rw("ring", &Operation::ring);
}

void bind_append(nb::module_& module) {
  nb::class_<RmsNorm>(module, "RmsNorm")
      .def(nb::init<>())
      .def_rw("weight", &RmsNorm::weight)
      .def_rw("eps", &RmsNorm::eps);
  nb::class_<Rotary>(module, "Rotary")
      .def(nb::init<>())
      .def_rw("cos", &Rotary::cos)
      .def_rw("sin", &Rotary::sin)
      .def_rw("positions", &Rotary::positions)
      .def_rw("interleaved", &Rotary::interleaved)
      .def_rw("height_pairs", &Rotary::height_pairs)
      .def_rw("width_pairs", &Rotary::width_pairs)
      .def_rw("interleaved_axes", &Rotary::interleaved_axes);
  using foveal::CacheView, foveal::CopyRows;
  nb::class_<CacheView>(module, "CacheView")
      .def(nb::init<>())
      .def_rw("k", &CacheView::k)
      .def_rw("v", &CacheView::v)
      .def_rw("k_scales", &CacheView::k_scales)
      .def_rw("v_scales", &CacheView::v_scales)
      .def_rw("page_table", &CacheView::page_table)
      .def_rw("ring", &CacheView::ring);
  nb::class_<CopyRows>(module, "CopyRows")
      .def(nb::init<>())
      .def_rw("source", &CopyRows::source)
      .def_rw("destination", &CopyRows::destination)
      .def_rw("moves", &CopyRows::moves)
      .def_rw("rows", &CopyRows::rows);
  bind_with_cache<Append>(module, "Append")
      .def_rw("k_cache", &Append::k_cache)
      .def_rw("v_cache", &Append::v_cache)
      .def_rw("k_norm", &Append::k_norm)
      .def_rw("rotary", &Append::rotary);
  bind_with_batch<NormRotary>(module, "NormRotary")
      .def_rw("x", &NormRotary::x)
      .def_rw("out", &NormRotary::out)
      .def_rw("norm", &NormRotary::norm)
      .def_rw("rotary", &NormRotary::rotary);
}

// Lends the numbers of a built layout to NumPy, which keeps the layout alive.
auto array_of(const Tensor& numbers) {
  return nb::ndarray<nb::numpy, const std::int32_t>(
      numbers.host,
      {static_cast<std::size_t>(numbers.shape[0]), static_cast<std::size_t>(numbers.shape[1])});
}

void bind_blocks(nb::module_& module) {
  nb::class_<Blocks>(module, "Blocks")
      .def(nb::init<>())
      .def_rw("row_offsets", &Blocks::row_offsets)
      .def_rw("columns", &Blocks::columns)
      .def_rw("block_size", &Blocks::block_size);
  nb::class_<BlockLayout>(module, "BlockLayout")
      .def_static("from_mask", BlockLayout::from_mask, WithoutGil())
      .def_static(
          "local_strided",
          [](std::uint32_t block_size, const std::array<std::int64_t, 4>& sizes) {
            const auto [length, local_blocks, stride, layouts] = sizes;
            return BlockLayout::local_strided(
                {0, block_size, length, local_blocks, stride, layouts});
          },
          WithoutGil())
      .def_prop_ro("row_offsets",
                   [](const BlockLayout& layout) { return array_of(layout.blocks().row_offsets); })
      .def_prop_ro("columns",
                   [](const BlockLayout& layout) { return array_of(layout.blocks().columns); });
}

template <class Node>
nb::class_<Node> bind_onnx_decoder(nb::module_& module, const char* name) {
  return nb::class_<Node>(module, name)
      .def(nb::init<>())
      .def_rw("query", &Node::query)
      .def_rw("key", &Node::key)
      .def_rw("value", &Node::value)
      .def_rw("past_key", &Node::past_key)
      .def_rw("past_value", &Node::past_value)
      .def_rw("total_sequence_length", &Node::total_sequence_length)
      .def_rw("cos_cache", &Node::cos_cache)
      .def_rw("sin_cache", &Node::sin_cache)
      .def_rw("output", &Node::output)
      .def_rw("num_heads", &Node::num_heads)
      .def_rw("kv_num_heads", &Node::kv_num_heads)
      .def_rw("scale", &Node::scale)
      .def_rw("do_rotary", &Node::do_rotary)
      .def_rw("rotary_interleaved", &Node::rotary_interleaved);
}

void bind_onnx(nb::module_& module) {
  using Sparse = foveal::onnx::SparseAttention;
  using Grouped = foveal::onnx::GroupQueryAttention;
  using Plain = foveal::onnx::Attention;
  bind_onnx_decoder<Sparse>(module, "SparseAttention")
      .def_rw("block_row_indices", &Sparse::block_row_indices)
      .def_rw("block_col_indices", &Sparse::block_col_indices)
      .def_rw("key_total_sequence_lengths", &Sparse::key_total_sequence_lengths)
      .def_rw("sparse_block_size", &Sparse::sparse_block_size);
  bind_onnx_decoder<Grouped>(module, "GroupQueryAttention")
      .def_rw("seqlens_k", &Grouped::seqlens_k)
      .def_rw("position_ids", &Grouped::position_ids)
      .def_rw("attention_bias", &Grouped::attention_bias)
      .def_rw("head_sink", &Grouped::head_sink)
      .def_rw("present_key", &Grouped::present_key)
      .def_rw("present_value", &Grouped::present_value)
      .def_rw("softcap", &Grouped::softcap)
      .def_rw("local_window_size", &Grouped::local_window_size)
      .def_rw("smooth_softmax", &Grouped::smooth_softmax);
  nb::class_<Plain>(module, "OnnxAttention")
      .def(nb::init<>())
      .def_rw("q", &Plain::q)
      .def_rw("k", &Plain::k)
      .def_rw("v", &Plain::v)
      .def_rw("attn_mask", &Plain::attn_mask)
      .def_rw("past_key", &Plain::past_key)
      .def_rw("past_value", &Plain::past_value)
      .def_rw("nonpad_kv_seqlen", &Plain::nonpad_kv_seqlen)
      .def_rw("y", &Plain::y)
      .def_rw("present_key", &Plain::present_key)
      .def_rw("present_value", &Plain::present_value)
      .def_rw("is_causal", &Plain::is_causal)
      .def_rw("q_num_heads", &Plain::q_num_heads)
      .def_rw("kv_num_heads", &Plain::kv_num_heads)
      .def_rw("scale", &Plain::scale)
      .def_rw("softcap", &Plain::softcap);
}

template <class Operation>
nb::class_<Operation> bind_indexer(nb::module_& module, const char* name) {
  return nb::class_<Operation>(module, name)
      .def(nb::init<>())
      .def_rw("index_q", &Operation::index_q)
      .def_rw("index_k", &Operation::index_k)
      .def_rw("out", &Operation::out)
      .def_rw("block_size", &Operation::block_size)
      .def_rw("weights", &Operation::weights)
      .def_rw("kv_lengths", &Operation::kv_lengths)
      .def_rw("q_lengths", &Operation::q_lengths);
}

void bind_selection(nb::module_& module) {
  using foveal::Pool, foveal::Select, foveal::TopK;
  bind_indexer<foveal::Score>(module, "Score");
  bind_indexer<Select>(module, "Select")
      .def_rw("budget", &Select::budget)
      .def_rw("fill_budget", &Select::fill_budget);
  nb::class_<TopK>(module, "TopK")
      .def(nb::init<>())
      .def_rw("scores", &TopK::scores)
      .def_rw("out", &TopK::out)
      .def_rw("lengths", &TopK::lengths);
  nb::class_<Pool>(module, "Pool")
      .def(nb::init<>())
      .def_rw("k", &Pool::k)
      .def_rw("out", &Pool::out)
      .def_rw("block_size", &Pool::block_size)
      .def_rw("kv_lengths", &Pool::kv_lengths)
      .def_rw("q_lengths", &Pool::q_lengths)
      .def_rw("norm", &Pool::norm)
      .def_rw("rotary", &Pool::rotary);
}

// A recorded step that fails as a waiting call would.
class QwenReplay {
 public:
  QwenReplay(const foveal::QwenSparseLayer& layer, const Device& device, foveal::QwenSparse step)
      : status_(device.create_buffer(sizeof(std::uint32_t))),
        recording_(device.create_recording()) {
    clear_status();
    step.status = status_.tensor(FOVEAL_DTYPE_I32, {1});
    recording_.record(layer.bind(step));
  }

  void run() {
    recording_.run();
    std::uint32_t faults = 0;
    status_.read(&faults, sizeof faults);
    if (faults == 0) return;
    clear_status();
    throw foveal::Error(FOVEAL_ERROR_INVALID_ARGUMENT, foveal::describe_faults(faults));
  }

 private:
  void clear_status() {
    const std::uint32_t none = 0;
    status_.write(&none, sizeof none);
  }

  foveal::Buffer status_;
  foveal::Recording recording_;
};

void bind_qwen(nb::module_& module) {
  using Step = foveal::QwenSparse;
  using Options = foveal::QwenSparseOptions;
  using Layer = foveal::QwenSparseLayer;
  nb::class_<Step>(module, "QwenSparse")
      .def(nb::init<>())
      .def_rw("q", &Step::q)
      .def_rw("k", &Step::k)
      .def_rw("v", &Step::v)
      .def_rw("index_q", &Step::index_q)
      .def_rw("index_k", &Step::index_k)
      .def_rw("out", &Step::out)
      .def_rw("gate", &Step::gate)
      .def_rw("q_norm", &Step::q_norm)
      .def_rw("k_norm", &Step::k_norm)
      .def_rw("index_q_norm", &Step::index_q_norm)
      .def_rw("index_k_norm", &Step::index_k_norm)
      .def_rw("rotary", &Step::rotary)
      .def_rw("scale", &Step::scale)
      .def_rw("indices", &Step::indices);
  nb::class_<Options>(module, "QwenSparseOptions")
      .def(nb::init<>())
      .def_rw("batch", &Options::batch)
      .def_rw("kv_heads", &Options::kv_heads)
      .def_rw("capacity", &Options::capacity)
      .def_rw("head_dim", &Options::head_dim)
      .def_rw("index_head_dim", &Options::index_head_dim)
      .def_rw("budget", &Options::budget)
      .def_rw("block_size", &Options::block_size)
      .def_rw("fill_budget", &Options::fill_budget)
      .def_rw("dtype", &Options::dtype)
      .def_rw("index_dtype", &Options::index_dtype);
  nb::class_<QwenReplay>(module, "Recording").def("run", &QwenReplay::run, WithoutGil());
  const auto record = [](const Layer& layer, const Device& device, const Step& step) {
    return QwenReplay(layer, device, step);
  };
  nb::class_<Layer>(module, "QwenSparseLayer")
      .def(nb::init<Device, const Options&>())
      .def("lengths", &Layer::lengths)
      .def("step", &Layer::step, WithoutGil())
      .def("record", record, WithoutGil())
      .def("advance", &Layer::advance, WithoutGil())
      .def("truncate", &Layer::truncate);
}

void bind_attend(nb::module_& module) {
  bind_with_cache<Attend>(module, "Attend")
      .def_rw("q", &Attend::q)
      .def_rw("out", &Attend::out)
      .def_rw("lse", &Attend::lse)
      .def_rw("scale", &Attend::scale)
      .def_rw("softcap", &Attend::softcap)
      .def_rw("causal", &Attend::causal)
      .def_rw("window", &Attend::window)
      .def_rw("key_ranges", &Attend::key_ranges)
      .def_rw("kv_starts", &Attend::kv_starts)
      .def_rw("mask", &Attend::mask)
      .def_rw("mask_factors", &Attend::mask_factors)
      .def_rw("mask_summary", &Attend::mask_summary)
      .def_rw("max_visible_keys", &Attend::max_visible_keys)
      .def_rw("alibi_slopes", &Attend::alibi_slopes)
      .def_rw("sinks", &Attend::sinks)
      .def_rw("gate", &Attend::gate)
      .def_rw("indices", &Attend::indices)
      .def_rw("blocks", &Attend::blocks)
      .def_rw("batch_invariant", &Attend::batch_invariant)
      .def_rw("round_cache_to_f16", &Attend::round_cache_to_f16)
      .def("set_two_sided_window",
           [](Attend& attend, std::int64_t left, std::int64_t right) {
             attend.two_sided_window = {true, left, right};
           })
      .def("align_to",
           [](Attend& attend, std::int64_t offset, const Tensor& offsets) {
             attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
             attend.query_offset = offset;
             attend.query_offsets = offsets;
           })
      .def(
          "force",
          [](Attend& attend, foveal_kernel kernel, std::uint32_t key_splits, const char* tunables) {
            attend.tuning = {kernel, key_splits, tunables};
          },
          nb::keep_alive<1, 4>());
  module.attr("SUMMARY_QUERIES") = FOVEAL_SUMMARY_QUERIES;
  module.attr("SUMMARY_KEYS") = FOVEAL_SUMMARY_KEYS;
  nb::class_<SummarizeMask>(module, "SummarizeMask")
      .def(nb::init<>())
      .def_rw("mask", &SummarizeMask::mask)
      .def_rw("summary", &SummarizeMask::summary)
      .def_rw("packed", &SummarizeMask::packed);
}

void bind_device(nb::module_& module) {
  using Info = foveal::DeviceInfo;
  nb::class_<Info>(module, "DeviceInfo")
      .def_prop_ro("name", [](const Info& info) { return std::data(info.name); })
      .def_prop_ro("description", [](const Info& info) { return std::data(info.description); })
      .def_prop_ro("driver", [](const Info& info) { return std::data(info.driver); })
      .def_ro("is_software", &Info::is_software)
      .def_ro("memory_bytes", &Info::memory_bytes);
  module.def("devices", foveal::devices, WithoutGil());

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
  const auto merge = [](const Device& device, const std::vector<Tensor>& outputs,
                        const std::vector<Tensor>& lses, const Tensor& out, const Tensor& lse) {
    device.run(foveal::Merge{
        .part_count = static_cast<std::uint32_t>(std::min(outputs.size(), lses.size())),
        .outputs = outputs.data(),
        .lses = lses.data(),
        .out = out,
        .lse = lse});
  };
  nb::class_<Device>(module, "Device")
      .def("__init__", open, "name"_a.none(), "validate"_a, "without"_a, "max_shared_bytes"_a,
           "max_workgroup_threads"_a, "slice_seconds"_a, "cpu_threads"_a, "cache_folder"_a.none(),
           "warnings"_a)
      .def("info", &Device::info)
      .def("create_buffer", &Device::create_buffer, WithoutGil())
      .def("attend", &Device::run<Attend>, WithoutGil())
      .def("summarize_mask", &Device::run<SummarizeMask>, WithoutGil())
      .def("append", &Device::run<Append>, WithoutGil())
      .def("copy_rows", &Device::run<foveal::CopyRows>, WithoutGil())
      .def("norm_rotary", &Device::run<NormRotary>, WithoutGil())
      .def("run_onnx", &Device::run<foveal::onnx::SparseAttention>, WithoutGil())
      .def("run_onnx", &Device::run<foveal::onnx::GroupQueryAttention>, WithoutGil())
      .def("run_onnx", &Device::run<foveal::onnx::Attention>, WithoutGil())
      .def("pool", &Device::run<foveal::Pool>, WithoutGil())
      .def("score", &Device::run<foveal::Score>, WithoutGil())
      .def("top_k", &Device::run<foveal::TopK>, WithoutGil())
      .def("select", &Device::run<foveal::Select>, WithoutGil())
      .def("merge", merge, WithoutGil());
}

void bind_kv_cache(nb::module_& module) {
  using Options = foveal::KVCacheOptions;
  nb::class_<Options>(module, "KVCacheOptions")
      .def(nb::init<>())
      .def_rw("batch", &Options::batch)
      .def_rw("kv_heads", &Options::kv_heads)
      .def_rw("capacity", &Options::capacity)
      .def_rw("head_dim", &Options::head_dim)
      .def_rw("value_dim", &Options::value_dim)
      .def_rw("dtype", &Options::dtype)
      .def_rw("value_dtype", &Options::value_dtype)
      .def_rw("window", &Options::window);
  const auto load = [](const Device& device, const nb::bytes& path) {
    return KVCache::load(device, path.c_str());
  };
  const auto save = [](const KVCache& cache, const nb::bytes& path) { cache.save(path.c_str()); };
  const auto deserialize = [](const Device& device, const nb::bytes& bytes) {
    return KVCache::deserialize(device, bytes.data(), bytes.size());
  };
  const auto serialize = [](const KVCache& cache) {
    const std::vector<char> bytes = cache.serialize();
    const nb::gil_scoped_acquire gil;
    return nb::bytes(bytes.data(), bytes.size());
  };
  nb::class_<KVCache>(module, "KVCache")
      .def(nb::init<const Device&, Options>())
      .def_static("load", load, WithoutGil())
      .def_static("deserialize", deserialize, WithoutGil())
      .def("options", &KVCache::options)
      .def("append", &KVCache::append, WithoutGil())
      .def("attend_from", &KVCache::attend_from, WithoutGil())
      .def("lengths", &KVCache::lengths)
      .def("truncate", &KVCache::truncate)
      .def("reorder", &KVCache::reorder, WithoutGil())
      .def("read", &KVCache::read, WithoutGil())
      .def("grow", &KVCache::grow, WithoutGil())
      .def("copy", &KVCache::copy, WithoutGil())
      .def("save", save, WithoutGil())
      .def("serialize", serialize, WithoutGil());
}

}  // namespace

NB_MODULE(_native, module) {  // NOLINT: the macro's expansion is nanobind's.
  // Python does not free all that a program holds at exit, which nanobind would report as our leak.
  nb::set_leak_warnings(nb::cast<bool>(nb::module_::import_("sys").attr("flags").attr("dev_mode")));
  nb::register_exception_translator(translate_error);
  module.attr("VERSION") = foveal_version();
  bind_caller(module);
  bind_enums(module);
  bind_memory(module);
  bind_blocks(module);
  bind_onnx(module);
  bind_attend(module);
  bind_append(module);
  bind_device(module);
  bind_kv_cache(module);
  bind_selection(module);
  bind_qwen(module);
}
