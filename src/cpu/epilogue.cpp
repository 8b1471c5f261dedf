#include "cpu/epilogue.hpp"

#include "cpu/online_softmax.hpp"
#include "cpu/rows.hpp"

namespace foveal::cpu {

void finish_row(const Simd& simd, const core::Attend& call, const Sequence& sequence,
                std::int64_t position, const core::Axes& index, PartialRow row) {
  Statistics& statistics = row.statistics;
  const bool has_keys = statistics.sum != 0;
  if (call.alibi_slopes && has_keys) {
    statistics.maximum -= float_at(call.alibi_slopes, index) *
                          static_cast<float>(std::abs(position - nearest_key(sequence, position)));
  }
  if (call.softcap == 0 && has_keys) statistics.maximum += score_offset(call, index);
  // Where the mask is zero, no tile has looked at its factor.
  if (call.mask_factors && has_keys)
    statistics.sum = nan_unless_finite(float_at(call.mask_factors, index), statistics.sum);
  const float share = call.sinks ? statistics.absorb({float_at(call.sinks, index), 1}).own : 1;
  if (call.lse) write_at(call.lse.host_address(index), statistics.log_sum_exp());
  if (!has_keys) std::ranges::fill(row.weighted_values, 0.0F);
  simd.scale(row.weighted_values, share * statistics.normalizer());
  if (call.gate) {
    FloatRow gate;
    simd.apply_gate(row.weighted_values, load_row(simd, call.gate, index, gate.data()).data());
  }
  store_row(simd, row.weighted_values.data(), call.out, index);
}

void store_padding(const Simd& simd, const core::Attend& call, const Sequence& sequence,
                   std::int64_t head) {
  for (std::int64_t token = sequence.queries.count; token < call.batch.tokens; ++token) {
    const core::Axes index{sequence.index, head, token, 0};
    store_row(simd, zero_row.data(), call.out, index);
    if (call.lse) write_at(call.lse.host_address(index), Statistics{}.log_sum_exp());
  }
}

}  // namespace foveal::cpu
