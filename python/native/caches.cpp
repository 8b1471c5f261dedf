// The objects that keep a cache.
#include "bindings.hpp"

namespace foveal::python {
namespace {

// A recorded step that fails as a waiting call would.
class QwenReplay {
 public:
  QwenReplay(const QwenSparseLayer& layer, const Device& device, QwenSparse step)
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
    throw Error(FOVEAL_ERROR_INVALID_ARGUMENT, describe_faults(faults));
  }

 private:
  void clear_status() {
    const std::uint32_t none = 0;
    status_.write(&none, sizeof none);
  }

  Buffer status_;
  Recording recording_;
};

}  // namespace

void bind_kv_cache(nb::module_& module) {
  using Options = KVCacheOptions;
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

void bind_qwen(nb::module_& module) {
  using Step = QwenSparse;
  using Options = QwenSparseOptions;
  using Layer = QwenSparseLayer;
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

}  // namespace foveal::python
