#include "cpu/executor.hpp"

#include <algorithm>
#include <chrono>

#include "cpu/rows.hpp"

namespace foveal::cpu {

Executor::Executor(const Simd& simd, std::size_t threads, const foveal_device_options& options)
    : simd_(simd), poller_(options), pool_(threads) {
  for (std::size_t thread = 0; thread < threads; ++thread)
    workspaces_.emplace_back(std::make_unique_for_overwrite<Workspace>())->thread = thread;
}

Executor::Reservation::Reservation(Executor& executor) : executor_(executor) {
  const core::Interrupt& interrupt = executor.poller_.interrupt();
  if (!interrupt.is_possible()) {
    executor.mutex_.lock();
  } else if (!executor.mutex_.try_lock()) {
    const std::chrono::duration<double> wait(std::min(executor.poller_.slice_seconds() / 2, 1e6));
    while (!executor.mutex_.try_lock_for(wait)) interrupt.throw_if_requested();
  }
  executor.holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

Executor::Reservation::~Reservation() {
  executor_.poller_.disable();
  executor_.faults_.store(0,
                          std::memory_order_relaxed);  // An interrupted step has not reported them.
  executor_.holder_.store({}, std::memory_order_relaxed);
  executor_.mutex_.unlock();
}

void Executor::report_faults(const core::Tensor* status) {
  const std::int32_t faults = faults_.exchange(0);
  if (faults != 0 && status != nullptr && *status)
    write_at(status->host_address({}), number_at(*status, {}) | faults);
}

}  // namespace foveal::cpu
