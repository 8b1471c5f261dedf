// With ASSERTIONS, libc++abi throws through emscripten's JavaScript, which these modules do
// without.
#include <unwind.h>

// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*,readability-identifier-naming): its name for it.
extern "C" void __throw_exception_with_stack_trace(_Unwind_Exception* exception) {
  _Unwind_RaiseException(exception);
}
