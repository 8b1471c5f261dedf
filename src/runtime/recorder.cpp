#include "runtime/recorder.hpp"

#include <utility>

#include "core/arithmetic.hpp"

namespace foveal::runtime {

const Prepared& Recorder::prepared_for(const Call& call, const Steps& steps) {
  std::vector<std::int64_t> signature{steps.temporary_bytes};
  for (const core::Operation& step : steps.operations) core::add_signature(step, signature);
  if (const auto found = prepared_.find(signature); found != prepared_.end()) return found->second;
  // A growing cache makes new signatures for ever. Their kernels stay with the device.
  constexpr std::size_t most_signatures = 64;
  if (prepared_.size() == most_signatures) prepared_.clear();
  return prepared_.try_emplace(std::move(signature), *device_, call, core::Coverage::this_shape)
      .first->second;
}

Recorder::Bound Recorder::bind(Call& call) {
  constexpr std::uint64_t alignment_bytes = 256;
  constexpr std::uint64_t growth_bytes = std::uint64_t{8} << 20U;
  Steps steps = call.steps();
  const Prepared& prepared = prepared_for(call, steps);
  const std::uint64_t needed = core::round_up(prepared.scratch_bytes(), alignment_bytes);
  core::Scratch scratch = free_scratch_;
  const std::uint64_t size = scratch.buffer ? scratch.buffer->size_bytes() : 0;
  const bool wraps =
      needed <= size && static_cast<std::uint64_t>(scratch.offset_bytes) + needed > size;
  if (wraps) scratch.offset_bytes = 0;
  // The earlier bindings keep the smaller buffer alive.
  if (needed > size) scratch = {device_->create_buffer(core::round_up(needed, growth_bytes))};

  bindings_.push_back(prepared.bind(call, std::move(steps), scratch));
  scratch.offset_bytes += static_cast<std::int64_t>(needed);
  free_scratch_ = std::move(scratch);
  return {bindings_.back().get(), wraps};
}

void Recorder::reset() {
  bindings_.clear();
  free_scratch_.offset_bytes = 0;
}

}  // namespace foveal::runtime
