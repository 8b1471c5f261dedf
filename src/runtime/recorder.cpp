#include "runtime/recorder.hpp"

#include <utility>

#include "core/arithmetic.hpp"

namespace foveal::runtime {

Recorder::Bound Recorder::bind(Call& call) {
  core::require(!call.moves_old_rows(), "sliding_window_cache is only for foveal_run");
  constexpr std::uint64_t alignment_bytes = 256;
  constexpr std::uint64_t growth_bytes = std::uint64_t{8} << 20U;
  Steps steps = call.steps();
  const Compiled compiled(*device_, steps);
  const std::uint64_t needed = core::round_up(compiled.scratch_bytes(), alignment_bytes);
  core::Scratch scratch = free_scratch_;
  const std::uint64_t size = scratch.buffer ? scratch.buffer->size_bytes() : 0;
  const bool wraps =
      needed <= size && static_cast<std::uint64_t>(scratch.offset_bytes) + needed > size;
  if (wraps) scratch.offset_bytes = 0;
  // The earlier bindings keep the smaller buffer alive.
  if (needed > size) scratch = {device_->create_buffer(core::round_up(needed, growth_bytes))};

  std::shared_ptr<const core::Binding> binding = compiled.bind(call, std::move(steps), scratch);
  scratch.offset_bytes += static_cast<std::int64_t>(needed);
  free_after_.resize(bindings_.size() + 1);
  free_after_.back() = scratch;
  bindings_.push_back(std::move(binding));
  free_scratch_ = std::move(scratch);
  return {bindings_.back().get(), wraps};
}

void Recorder::keep_first(std::size_t calls) {
  bindings_.resize(calls);
  free_after_.resize(calls);
  free_scratch_ = calls != 0 ? free_after_.back() : core::Scratch{free_scratch_.buffer};
}

}  // namespace foveal::runtime
