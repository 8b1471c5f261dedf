#include "cpu/crew.hpp"

#include <algorithm>
#include <chrono>

#include "cpu/rows.hpp"

namespace foveal::cpu {

Crew::Crew(const Simd& simd, std::size_t threads, const foveal_device_options& options)
    : simd_(simd), poller_(options), pool_(threads) {
  for (std::size_t thread = 0; thread < threads; ++thread)
    workspaces_.emplace_back(std::make_unique_for_overwrite<Workspace>())->thread = thread;
}

Crew::Reservation::Reservation(Crew& crew) : crew_(crew) {
  const core::Interrupt& interrupt = crew.poller_.interrupt();
  if (!interrupt.is_possible()) {
    crew.mutex_.lock();
  } else if (!crew.mutex_.try_lock()) {
    const std::chrono::duration<double> wait(std::min(crew.poller_.slice_seconds() / 2, 1e6));
    while (!crew.mutex_.try_lock_for(wait)) interrupt.throw_if_requested();
  }
  crew.holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

Crew::Reservation::~Reservation() {
  crew_.poller_.disable();
  crew_.faults_.store(0, std::memory_order_relaxed);  // An interrupted step has not reported them.
  crew_.holder_.store({}, std::memory_order_relaxed);
  crew_.mutex_.unlock();
}

void Crew::report_faults(const core::Tensor* status) {
  const std::int32_t faults = faults_.exchange(0);
  if (faults != 0 && status != nullptr && *status)
    write_at(status->host_address({}), number_at(*status, {}) | faults);
}

}  // namespace foveal::cpu
