// What the plans of `append` and `pool` share: rows on their way through norm and rotary.
#pragma once

#include "core/arithmetic.hpp"
#include "core/norm_rotary.hpp"
#include "plan/pass_builder.hpp"

namespace foveal::plan {

inline constexpr std::uint32_t stream_threads = 128;

inline Constants stream_constants(const core::Rotary& rotary) {
  return {.workgroup_threads = stream_threads,
          .exchange_vectors = 2 * stream_threads,
          .statistics_vectors = stream_threads / 4,
          .absent_flags = flag_if(!rotary.positions, HAS_ROTARY_POSITIONS)};
}

struct Stream {
  const core::Tensor &source, &destination, &scales;
  const core::RmsNorm& norm;
  std::int64_t rotated_pairs;
};

// Adds to the flags.
template <class Parameters>
void use_rotary(PassBuilder<Parameters>& builder, const core::Rotary& rotary) {
  builder->options.flags |= flag_if(rotary.positions, HAS_ROTARY_POSITIONS) |
                            flag_if(rotary.interleaved, IS_INTERLEAVED) |
                            flag_if(rotary.interleaved_axes, INTERLEAVES_AXES);
  builder->options.first_table_position = to_u32(rotary.first_position);
  builder->axes = {.height_pairs = to_u32(rotary.height_pairs),
                   .width_pairs = to_u32(rotary.width_pairs)};
  builder.use(builder->cosines, rotary.cos);
  builder.use(builder->sines, rotary.sin);
  builder.use(builder->positions, rotary.positions);
}

// Returns the workgroups that `tokens` of its tokens take.
template <class Parameters>
std::uint32_t use_stream(PassBuilder<Parameters>& builder, RowStream& parameters,
                         const Stream& stream, std::int64_t tokens) {
  if (!stream.source) return 0;
  const std::uint32_t heads = to_u32(stream.source.shape[core::head_axis]);
  builder.use(parameters.source, stream.source);
  builder.use(parameters.destination, stream.destination);
  builder.use(parameters.scales, stream.scales);
  builder.use(parameters.norm_weight, stream.norm.weight);
  parameters.heads = divisor_of(heads);
  // A source of nibbles has fewer elements than channels.
  const bool has_quants = stream.source.dtype == FOVEAL_DTYPE_I8;
  parameters.channels =
      to_u32((has_quants ? stream.destination : stream.source).shape[core::channel_axis]);
  parameters.rotated_pairs = to_u32(stream.rotated_pairs);
  parameters.eps = stream.norm.eps;
  return core::divide_up(heads * to_u32(tokens),
                         stream_threads / core::divide_up(parameters.channels, 8U));
}

}  // namespace foveal::plan
