// What operations tell their kernels of the cache and the batch.
#pragma once

#include <algorithm>
#include <bit>

#include "core/batch.hpp"
#include "core/cache.hpp"
#include "plan/pass_builder.hpp"

namespace foveal::plan {

inline std::uint32_t slots_of(const core::Cache& cache) {
  if (cache.page_table) return SLOTS_IN_PAGES;
  return cache.is_ring ? SLOTS_IN_RING : SLOTS_IN_ORDER;
}

template <class Parameters>
void use_slots(PassBuilder<Parameters>& builder, const core::Cache& cache) {
  if (cache.is_ring) builder->slots.ring_slots = divisor_of(to_u32(cache.capacity()));
  if (!cache.page_table) return;
  builder->slots.page_table_stride = view_of(cache.page_table).token_stride;
  builder->slots.page_bits = to_u32(std::countr_zero(to_u32(cache.page_size())));
  builder->slots.pages = to_u32(cache.k.shape[core::sequence_axis]);
  builder.use(builder->slots.page_table, cache.page_table);
}

// Adds to the flags.
template <class Parameters, class Call>
void use_cache_and_batch(PassBuilder<Parameters>& builder, const Call& call,
                         std::int64_t most_sequence_tokens) {
  const core::Batch& batch = call.batch;
  builder->options.flags |=
      flag_if(batch.kv_lengths, HAS_KV_LENGTHS) | flag_if(batch.q_lengths, HAS_Q_LENGTHS) |
      flag_if(batch.q_starts, HAS_Q_STARTS) | flag_if(call.status, HAS_STATUS);
  builder->batch = {.sequences = to_u32(batch.size),
                    .tokens = to_u32(batch.tokens),
                    .most_sequence_tokens = to_u32(std::min(most_sequence_tokens, batch.tokens))};
  use_slots(builder, call.cache);
  builder.use(builder->kv_lengths, batch.kv_lengths);
  builder.use(builder->q_lengths, batch.q_lengths);
  builder.use(builder->q_starts, batch.q_starts);
  builder.use(builder->status, call.status);
}

}  // namespace foveal::plan
