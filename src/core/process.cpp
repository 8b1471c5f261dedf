#include "core/process.hpp"

#if !defined(_WIN32) && !defined(__EMSCRIPTEN__)
#include <pthread.h>
#endif

namespace foveal::core {

// Asking for the process ID would cost each call a system call, and IDs are reused.
std::uint32_t Process::count_forks() noexcept {
  static std::uint32_t forks = 0;  // Changes only in a new child, which has one thread.
#if !defined(_WIN32) && !defined(__EMSCRIPTEN__)
  [[maybe_unused]] static const int registration =
      pthread_atfork(nullptr, nullptr, [] { ++forks; });
#endif
  return forks;
}

}  // namespace foveal::core
