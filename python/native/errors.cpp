// Exceptions, and the signal handlers that raise them.
#include <optional>
#include <utility>

#include "bindings.hpp"

namespace foveal::python {
namespace {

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
  } catch (const Error& error) {
    if (error.status() == FOVEAL_ERROR_INTERRUPTED) {
      restore_interruption();
      return;
    }
    const nb::object type =
        nb::module_::import_("foveal._errors").attr("BY_STATUS")[nb::int_(int{error.status()})];
    PyErr_SetString(type.ptr(), error.what());
  }
}

}  // namespace

// Python runs signal handlers on its main thread alone, so no other needs to wait for the GIL.
bool run_signal_handlers(void* main_thread) {
  if (pointer_to(PyThread_get_thread_ident()) != main_thread) return false;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() == 0) return false;
  interruption().emplace();
  return true;
}

void bind_errors(nb::module_& module) {
  nb::register_exception_translator(translate_error);
  bind_caller(module);
}

}  // namespace foveal::python
