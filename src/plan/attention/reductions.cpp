#include "plan/attention/reductions.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "plan/pass_builder.hpp"

namespace foveal::plan {
namespace {

std::uint32_t row_chunks(const core::Attend& call) { return to_u32(partial_channels(call) / 8); }

// A lane fetches `in_flight` splits at once, so more lanes than this would gain no time.
std::uint32_t lane_bits_for(std::int64_t splits, std::uint32_t in_flight,
                            std::uint32_t most_lanes) {
  const std::uint32_t needed = std::bit_ceil(core::divide_up(to_u32(splits), in_flight));
  return to_u32(std::countr_zero(std::min(needed, std::bit_floor(most_lanes))));
}

bool can_count_splits(const Capabilities& capabilities, const Stage& stage) {
  constexpr std::uint32_t most_counters = max_parameter_bytes / sizeof(std::uint32_t);
  // Counters belong to one dispatch, and a grid that the device holds at once is never cut.
  const std::uint32_t most_workgroups =
      std::min({stage.kernel->resident_workgroups, capabilities.max_grid_size, most_counters});
  const Shader shader = stage.kernel->pipeline.shader;
  return capabilities.has_counters &&
         (shader == Shader::decode_matrix || shader == Shader::decode_subgroup) &&
         stage.tiles() * stage.splits <= most_workgroups;
}

}  // namespace

std::int64_t partial_channels(const core::Attend& attend) {
  return core::round_up<std::int64_t>(attend.value_dim(), 8);
}

std::int64_t without_stragglers(std::int64_t splits, const Pipeline& pipeline) {
  constexpr std::int64_t round =
      2 * std::int64_t{FUSED_REDUCTION_FETCHES};  // Of a chunk's two lanes.
  const bool waits_for_memory =
      pipeline.shader == Shader::decode_matrix && !pipeline.constants.has_quantized_cache();
  const std::int64_t stragglers = splits % round;
  return waits_for_memory && stragglers <= splits / round ? splits - stragglers : splits;
}

ReductionPass reduction_pass(const Choice& choice, const core::Attend& call, const Stage& stage) {
  const std::uint32_t threads =
      choice.find(Role::reduce_splits)->pipeline.constants.workgroup_threads;
  const std::uint32_t row_slots = threads / row_chunks(call);
  const std::uint32_t lane_bits =
      lane_bits_for(stage.reduced_splits, REDUCTION_PASS_FETCHES, row_slots);
  const std::uint32_t head_runs = core::divide_up(to_u32(stage.heads()), row_slots >> lane_bits);
  return {lane_bits, {head_runs, to_u32(stage.covered_tokens()), to_u32(stage.grid.sequences)}};
}

std::optional<std::uint32_t> fused_reduction_lane_bits(const Choice& choice,
                                                       const core::Attend& call,
                                                       const Stage& stage) {
  // The two reductions add in different orders, and the size of the batch would decide between
  // them.
  if (call.batch_invariant || !can_count_splits(choice.capabilities, stage)) return {};
  const Pipeline& pipeline = stage.kernel->pipeline;
  const std::uint32_t threads = pipeline.constants.workgroup_threads;
  const std::int64_t rows = std::min<std::int64_t>(stage.usual_tokens() * stage.kernel->group_heads,
                                                   pipeline.constants.tile_rows);
  const std::uint32_t chunks = to_u32(rows) * row_chunks(call);
  const std::uint32_t lane_bits =
      lane_bits_for(stage.splits, FUSED_REDUCTION_FETCHES,
                    std::clamp(threads / chunks, 1U, pipeline.subgroup_size));
  // A second pass costs about as much as this many waits for memory.
  constexpr std::uint32_t most_rounds = 3;
  const std::uint32_t rounds =
      core::divide_up(chunks, threads) *
      core::divide_up(to_u32(stage.splits), FUSED_REDUCTION_FETCHES << lane_bits);
  return rounds <= most_rounds ? std::optional(lane_bits) : std::nullopt;
}

}  // namespace foveal::plan
