#include "bindings.hpp"

NB_MODULE(_native, module) {       // NOLINT: the macro's expansion is nanobind's.
  using namespace foveal::python;  // NOLINT(*-using-namespace)
  // Python does not free all that a program holds at exit, which nanobind would report as our leak.
  nb::set_leak_warnings(nb::cast<bool>(nb::module_::import_("sys").attr("flags").attr("dev_mode")));
  module.attr("VERSION") = foveal_version();
  bind_errors(module);
  bind_enums(module);
  bind_memory(module);
  bind_blocks(module);
  bind_onnx(module);
  bind_attend(module);
  bind_append(module);
  bind_selection(module);
  bind_device(module);
  bind_kv_cache(module);
  bind_qwen(module);
}
