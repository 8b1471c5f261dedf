#include "plan/attention/attend_parameters.hpp"

#include "plan/cache/parameters.hpp"

namespace foveal::plan {
namespace {

std::uint32_t flags_of(const core::Attend& call) {
  return flag_if(call.query_offset, HAS_QUERY_OFFSET) |
         flag_if(call.query_offsets, HAS_QUERY_OFFSETS) | flag_if(call.lse, HAS_LSE) |
         flag_if(call.sinks, HAS_SINKS) | flag_if(call.gate, HAS_GATE) |
         flag_if(call.alibi_slopes, HAS_ALIBI) | flag_if(call.key_ranges, HAS_KEY_RANGES) |
         flag_if(call.batch.kv_starts, HAS_KV_STARTS) |
         flag_if(call.mask_summary, HAS_MASK_SUMMARY) |
         flag_if(call.mask_factors, HAS_MASK_FACTORS) |
         flag_if(call.mask.adds_lowest_value, ADDS_LOWEST_MASK_VALUE) |
         flag_if(call.masks_missing_pages, MASKS_MISSING_PAGES) |
         flag_if(call.product_offsets, HAS_PRODUCT_OFFSETS) |
         flag_if(call.batch_invariant, SPLITS_BY_POSITION);
}

void use_mask(PassBuilder<AttendParameters>& builder, const core::Attend& call) {
  if (!call.mask) return;
  const core::Tensor mask = call.mask.without_repeats().values;
  builder->masks = {.sequences = divisor_of(to_u32(mask.shape[core::sequence_axis])),
                    .heads = divisor_of(to_u32(mask.shape[core::head_axis])),
                    .max_visible_keys = to_u32(call.max_visible_keys)};
  builder.use(builder->mask, mask);
  builder.use(builder->mask_factors, call.mask_factors);
  builder.use(builder->mask_summary, call.mask_summary);
}

}  // namespace

PassBuilder<AttendParameters> parameters_of(const core::Attend& call) {
  PassBuilder<AttendParameters> builder;
  builder->sizes = {.q_length = to_u32(call.batch.tokens), .kv_length = to_u32(call.kv_length)};
  builder->options = {.flags = flags_of(call),
                      .scale = call.scale,
                      .softcap = call.softcap,
                      .window_left = static_cast<int>(call.window.left),
                      .window_right = static_cast<int>(call.window.right),
                      .query_offset = static_cast<int>(call.query_offset.value_or(0))};
  builder->lists.indices = to_u32(call.indices.shape[core::channel_axis]);
  builder->kv_group = divisor_of(to_u32(call.group_size()));
  builder->packed_keys = to_u32(call.cache.capacity());
  builder->first_value_chunk = to_u32(call.cache.start_of_values_in_keys().value_or(0) / 8);
  use_cache_and_batch(builder, call, call.most_sequence_queries());
  use_mask(builder, call);
  builder.use(builder->q, call.q);
  builder.use(builder->k, call.cache.k);
  builder.use(builder->v, call.cache.v);
  builder.use(builder->k_scales, call.cache.k_scales);
  builder.use(builder->v_scales, call.cache.v_scales);
  builder.use(builder->destination, call.out);
  builder.use(builder->kv_starts, call.batch.kv_starts);
  builder.use(builder->query_offsets, call.query_offsets);
  builder.use(builder->key_ranges, call.key_ranges);
  builder.use(builder->product_offsets, call.product_offsets);
  builder.use(builder->indices, call.indices);
  builder.use(builder->lse, call.lse);
  builder.use(builder->sinks, call.sinks);
  builder.use(builder->gate, call.gate);
  builder.use(builder->alibi_slopes, call.alibi_slopes);
  return builder;
}

}  // namespace foveal::plan
