#include "core/backend.hpp"

#include <utility>

namespace foveal::core {

LeasedBuffer Device::lease_buffer(std::uint64_t least_bytes) {
  return idle_buffers_.lease(least_bytes, [&](std::uint64_t size) { return create_buffer(size); });
}

std::shared_ptr<const Prepared> Device::prepared_for(const Operation& call) {
  std::vector<std::int64_t> key = planning_key(call);
  {
    const std::scoped_lock lock(plans_mutex_);
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
  }
  // Compiling takes long, and other threads' calls need not wait for it.
  // NOLINTNEXTLINE(misc-const-correctness): moved below.
  std::unique_ptr<Prepared> prepared = prepare(call, Coverage::this_shape);
  const std::scoped_lock lock(plans_mutex_);
  // A growing cache makes new keys for ever. Their kernels stay with the device.
  constexpr std::size_t most_plans = 64;
  if (plans_.size() == most_plans) plans_.clear();
  return plans_.try_emplace(std::move(key), std::move(prepared)).first->second;
}

}  // namespace foveal::core
