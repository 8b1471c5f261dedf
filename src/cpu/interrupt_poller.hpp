#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "core/interrupt.hpp"

namespace foveal::cpu {

// The CPU has no submissions to ask between. So the calling thread watches the clock as it works,
// asks twice in the time of a slice, and tells the other threads.
class InterruptPoller {
 public:
  using Clock = std::chrono::steady_clock;

  explicit InterruptPoller(const foveal_device_options& options)
      : interrupt_(options),
        slice_seconds_(options.slice_seconds > 0 ? options.slice_seconds
                                                 : core::default_slice_seconds) {}

  [[nodiscard]] const core::Interrupt& interrupt() const { return interrupt_; }
  [[nodiscard]] double slice_seconds() const { return slice_seconds_; }
  [[nodiscard]] bool is_enabled() const { return is_enabled_; }

  void enable(Clock::time_point now) {
    is_enabled_ = interrupt_.is_possible();
    last_asked_ = now;
  }
  void disable() {
    is_enabled_ = false;
    is_interrupted_.store(false, std::memory_order_relaxed);
  }

  // For any thread, and cheap enough for each tile of keys.
  bool is_interrupted(std::size_t thread) {
    constexpr std::uint32_t polls_per_clock_read = 8;
    if (thread == 0 && is_enabled_ && ++polls_ % polls_per_clock_read == 0) ask_if_due();
    return is_interrupted_.load(std::memory_order_relaxed);
  }

 private:
  void ask_if_due() {
    if (std::chrono::duration<double>(Clock::now() - last_asked_).count() < slice_seconds_ / 2)
      return;
    if (interrupt_.is_requested()) {
      is_enabled_ = false;
      is_interrupted_.store(true, std::memory_order_relaxed);
    }
    last_asked_ = Clock::now();
  }

  core::Interrupt interrupt_;
  double slice_seconds_;
  bool is_enabled_ = false;
  std::uint32_t polls_ = 0;
  Clock::time_point last_asked_;
  alignas(64) std::atomic<bool> is_interrupted_ = false;  // Apart from what thread 0 keeps writing.
};

}  // namespace foveal::cpu
