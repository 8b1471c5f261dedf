#include <array>
#include <cstdio>
#include <new>
#include <string>

#include "api/boundary.hpp"
#include "core/faults.hpp"

namespace foveal::api {
namespace {

// Of fixed size, so that running out of memory can be reported too.
thread_local std::array<char, 4096> last_error{};

// MinGW's linker takes no thread_local within an exported function.
thread_local std::string described_faults;

foveal_status report(foveal_status status, const char* subject, const char* message) {
  static_cast<void>(
      std::snprintf(last_error.data(), last_error.size(), "%s: %s", subject, message));
  return status;
}

}  // namespace

foveal_status report_exception(const char* subject) noexcept {
  try {
    throw;
  } catch (const core::Error& error) {
    return report(error.status(), subject, error.what());
  } catch (const std::bad_alloc&) {
    return report(FOVEAL_ERROR_OUT_OF_MEMORY, subject, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(FOVEAL_ERROR_INTERNAL, subject, error.what());
  } catch (...) {
    return report(FOVEAL_ERROR_INTERNAL, subject, "an unknown exception");
  }
}

}  // namespace foveal::api

const char* foveal_last_error() { return foveal::api::last_error.data(); }

foveal_status foveal_describe_faults(std::uint32_t faults, const char** text) {
  return foveal::api::guarded("describe_faults", [&] {
    foveal::api::described_faults = foveal::core::describe_faults(faults);
    foveal::api::given(text, "text") = foveal::api::described_faults.c_str();
  });
}

const char* foveal_version() { return FOVEAL_VERSION; }
