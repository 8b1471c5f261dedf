// Who adds up the key splits of a row, and how many threads share that work.
#pragma once

#include <optional>

#include "plan/attention/stages.hpp"

namespace foveal::plan {

// What a split leaves in scratch for each row, beside a maximum and a sum: f32 in whole chunks.
std::int64_t partial_channels(const core::Attend& attend);

// Drops the few splits that would cost the reduction another round of fetches, where a kernel waits
// for memory and so loses nothing by it.
std::int64_t without_stragglers(std::int64_t splits, const Pipeline& pipeline);

// In either kind of reduction, 2^lane_bits threads share a row's chunk, and take its splits in
// turn.
struct ReductionPass {
  std::uint32_t lane_bits = 0;
  Grid grid{};
};

ReductionPass reduction_pass(const Choice& choice, const core::Attend& call, const Stage& stage);

// For the last split of each tile to reduction them all. Nothing if it cannot, or if reduce_splits
// would be faster, as that spreads the work over the device.
std::optional<std::uint32_t> fused_reduction_lane_bits(const Choice& choice,
                                                       const core::Attend& call,
                                                       const Stage& stage);

}  // namespace foveal::plan
