#include "check/crashes.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>

#if __has_include(<execinfo.h>)
#include <execinfo.h>
#include <unistd.h>
#endif

namespace foveal::check {
namespace {

constexpr const char* no_note = "\nCrashed outside any case:\n";
std::atomic<const char*> crash_note = no_note;

}  // namespace

CrashNote::CrashNote(const std::string& activity) : line_("\nCrashed in " + activity + ":\n") {
  crash_note = line_.c_str();
}

CrashNote::~CrashNote() { crash_note = no_note; }

#if __has_include(<execinfo.h>)
void report_crashes() {
  static std::array<void*, 64> frames;
  backtrace(frames.data(), 1);  // Its first call loads a library, which a handler must not.

  // An overflow of the stack leaves no room on it.
  static std::array<char, 1U << 17U> own_stack;
  const stack_t stack{.ss_sp = own_stack.data(), .ss_size = own_stack.size()};
  sigaltstack(&stack, nullptr);

  struct sigaction action{};
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_ONSTACK);
  action.sa_handler = [](int signal) {
    const char* note = crash_note;
    if (write(STDERR_FILENO, note, std::strlen(note)) > 0)
      backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDERR_FILENO);
    static_cast<void>(std::raise(signal));
  };
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    sigaction(signal, &action, nullptr);
}
#else
void report_crashes() {}
#endif

}  // namespace foveal::check
