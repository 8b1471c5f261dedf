// What all entry points of the C ABI share: the handles, and the one place where exceptions end.
#pragma once

#include <foveal/foveal.h>

#include <memory>
#include <optional>

#include "core/backend.hpp"
#include "core/error.hpp"
#include "core/sized_struct.hpp"
#include "runtime/prepared.hpp"

struct foveal_device {
  std::shared_ptr<foveal::core::Device> object;
  foveal::core::Process process;
};

struct foveal_prepared {
  foveal::runtime::Prepared object;
  foveal::core::Process process;
};

struct foveal_binding {
  std::shared_ptr<const foveal::core::Binding> object;
  foveal::core::Process process;
};

struct foveal_recording {
  std::unique_ptr<foveal::core::Recording> object;
  foveal::core::Process process;
};

namespace foveal::api {

// Stores the message of the exception in flight for foveal_last_error.
foveal_status report_exception(const char* subject) noexcept;

template <class Body>
foveal_status guarded(const char* subject, Body body) noexcept {
  try {
    body();
    return FOVEAL_OK;
  } catch (...) {
    return report_exception(subject);
  }
}

template <class Value>
Value& given(Value* pointer, const char* name) {
  core::require(pointer != nullptr, "{} is null", name);
  if constexpr (requires { pointer->process; }) {
    core::require(pointer->process.is_current(),
                  "the {} belongs to the process that this one was forked from", name);
  }
  return *pointer;
}

// A forked child leaves its parent's objects as they are.
template <class Handle>
void release(Handle* handle) noexcept {
  if (handle != nullptr && handle->process.is_current()) delete handle;
}

inline foveal_device_options options_or_defaults(const foveal_device_options* options) {
  if (options == nullptr) return {};
  return core::read_sized_struct<foveal_device_options>(options, options->struct_size);
}

inline foveal_device_options options_for_adopting(const foveal_device_options* given_options) {
  const foveal_device_options options = options_or_defaults(given_options);
  core::require(options.name == nullptr && !options.validate,
                "name and validate are for a device that Foveal opens itself");
  return options;
}

// Records one slice of a binding into a host's commands, or else all of them.
template <class Commands>
foveal_status record_slices(void (*record)(Commands, const core::Binding&, std::uint32_t),
                            Commands commands, const foveal_binding* binding,
                            std::optional<std::uint32_t> only = {}) noexcept {
  return guarded("record", [&] {
    const core::Binding& call = *given(binding, "binding").object;
    core::require(!only || *only < call.slice_count(), "slice is {}, but the binding has {}",
                  only.value_or(0), call.slice_count());
    for (std::uint32_t slice = only.value_or(0); slice < (only ? *only + 1 : call.slice_count());
         ++slice)
      record(commands, call, slice);
  });
}

// Sets a caller's handle to what `make` returns, or to null if that fails.
template <class Handle, class Make>
foveal_status create(const char* subject, Handle** handle, Make make) noexcept {
  return guarded(subject, [&] {
    given(handle, "the pointer for the result") = nullptr;
    *handle = std::make_unique<Handle>(Handle{make()}).release();
  });
}

}  // namespace foveal::api
