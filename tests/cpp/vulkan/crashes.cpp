// A crash in a driver leaves a backtrace. The sanitized tests lack this file, and have their own.
#include "check/crashes.hpp"

namespace foveal::tests {
namespace {

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it only installs handlers.
[[maybe_unused]] const bool reports_crashes = (check::report_crashes(), true);

}  // namespace
}  // namespace foveal::tests
