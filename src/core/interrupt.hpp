#pragma once

#include <foveal/foveal.h>

#include "core/error.hpp"

namespace foveal::core {

// Windows resets a GPU after 2 s, and the estimates are rough.
inline constexpr double default_slice_seconds = 0.1;

// The caller's way to end a long call: foveal_device_options.should_stop.
class Interrupt {
 public:
  Interrupt() = default;
  explicit Interrupt(const foveal_device_options& options)
      : should_stop_(options.should_stop), user_data_(options.should_stop_user_data) {}

  [[nodiscard]] bool is_possible() const { return should_stop_ != nullptr; }
  // These two run the caller's code, so they belong on the thread that made the call.
  [[nodiscard]] bool is_requested() const { return is_possible() && should_stop_(user_data_); }
  void throw_if_requested() const {
    if (is_requested()) raise();
  }

  [[noreturn]] static void raise() { fail(FOVEAL_ERROR_INTERRUPTED, "should_stop ended the call"); }

 private:
  foveal_stop_function should_stop_ = nullptr;
  void* user_data_ = nullptr;
};

}  // namespace foveal::core
