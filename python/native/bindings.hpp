// The C ABI, struct for struct. All that is Pythonic is in the package around this module.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <foveal/qwen.hpp>

namespace foveal::python {

namespace nb = nanobind;
using namespace nb::literals;  // NOLINT(*-using-namespace)
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// The package keeps the array alive whose address it passes.
inline void* pointer_to(std::uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(*-reinterpret-cast,*-int-to-ptr)
}

// A device's should_stop.
bool run_signal_handlers(void* main_thread);

void bind_errors(nb::module_& module);
void bind_enums(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_blocks(nb::module_& module);
void bind_attend(nb::module_& module);
void bind_append(nb::module_& module);
void bind_selection(nb::module_& module);
void bind_onnx(nb::module_& module);
void bind_device(nb::module_& module);
void bind_kv_cache(nb::module_& module);
void bind_qwen(nb::module_& module);

}  // namespace foveal::python
