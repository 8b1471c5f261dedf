#include "core/attend.hpp"

#include <algorithm>
#include <cmath>

#include "core/arguments.hpp"
#include "core/error.hpp"
#include "core/indices.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

void read_main_tensors(const foveal_attend& given, Attend& attend) {
  attend.q = Argument("q", given.q, row_form(given.q_starts)).required().of_floats();
  check_row_limits(attend.q);
  attend.batch = read_batch(attend.q, given.q_lengths, given.q_starts);
  attend.cache =
      read_cache({"k", "v", given.k, given.v, given.k_scales, given.v_scales, given.page_table,
                  given.ring, given.kv_starts.dtype != FOVEAL_DTYPE_NONE},
                 attend.q, attend.batch.size, Access::read);
  require(static_cast<bool>(attend.cache.v), "v is missing");
}

void read_mask_and_keys(const foveal_attend& given, Attend& attend) {
  Batch& batch = attend.batch;
  Argument mask = mask_argument(given.mask, batch.is_packed());
  attend.mask = {mask, given.adds_lowest_mask_value};
  // A mask goes by position. In a ring or in packed keys, positions have no end but the mask's.
  const std::int64_t mask_keys = attend.mask ? attend.mask.values.shape[channel_axis] : 1;
  const bool mask_sets_end =
      mask_keys != 1 && (attend.cache.is_ring || given.kv_starts.dtype != FOVEAL_DTYPE_NONE);
  attend.kv_length = mask_sets_end ? mask_keys : attend.cache.most_keys();
  Axes scores = attend.q.shape;
  scores[channel_axis] = attend.kv_length;
  mask.broadcast_to(scores, mask_form(batch.is_packed()), {sequence_axis, head_axis});
  batch.kv_lengths = read_kv_lengths(given.kv_lengths, batch, attend.kv_length);
  batch.kv_starts =
      read_kv_starts(given.kv_starts, batch, attend.cache.capacity(), attend.kv_length);
}

void read_mask_options(const foveal_attend& given, Attend& attend) {
  attend.mask_summary =
      read_mask_summary("mask_summary", given.mask_summary, attend.mask, Access::read);
  attend.mask_factors = Argument("mask_factors", given.mask_factors, forms::per_head)
                            .of_floats()
                            .of_shape(attend.q.shape);
  require(!attend.mask_factors || (attend.mask && attend.mask.values.dtype != FOVEAL_DTYPE_BOOL),
          "mask_factors needs an additive mask");
  require(given.max_visible_keys >= 0, "max_visible_keys is {}, but must be at least 1",
          given.max_visible_keys);
  require(given.max_visible_keys == 0 || attend.mask, "max_visible_keys needs a mask");
  attend.max_visible_keys = std::min(given.max_visible_keys, max_length);
  require(!given.masks_missing_pages || (attend.mask && attend.cache.page_table),
          "masks_missing_pages needs a mask and a page_table");
  attend.masks_missing_pages = given.masks_missing_pages;
}

Tensor read_key_ranges(const foveal_attend& given, const Attend& attend) {
  constexpr Form padded{3, forms::index_keys.axes, "[batch or 1, q_length, 2]"};
  constexpr Form packed{2, {token_axis, channel_axis}, "[tokens, 2]"};
  Argument ranges("key_ranges", given.key_ranges, attend.batch.is_packed() ? packed : padded);
  const bool is_shared = Tensor(ranges).shape[sequence_axis] == 1;
  return ranges.of_i32().of_shape({is_shared ? 1 : attend.batch.size, 1, attend.batch.tokens, 2});
}

void read_other_tensors(const foveal_attend& given, Attend& attend) {
  Axes rows = attend.q.shape;
  rows[channel_axis] = attend.value_dim();
  const Form& form = row_form(given.q_starts);
  const Access writes = output_access(attend.batch);
  attend.out = Argument("out", given.out, form, writes).required().of_floats().of_shape(rows);
  attend.lse = Argument("lse", given.lse,
                        attend.batch.is_packed() ? forms::packed_per_row : forms::per_row, writes)
                   .of_dtype({FOVEAL_DTYPE_F32})
                   .of_shape(rows);
  attend.gate = Argument("gate", given.gate, form).of_floats().of_shape(rows);
  attend.sinks = Argument("sinks", given.sinks, forms::per_head).of_floats().of_shape(rows);
  attend.alibi_slopes =
      Argument("alibi_slopes", given.alibi_slopes, forms::per_head).of_floats().of_shape(rows);
  attend.query_offsets = Argument("query_offsets", given.query_offsets, forms::per_sequence)
                             .of_i32()
                             .of_shape({attend.batch.size, 1, 1, 1})
                             .with_values_in(-max_length, max_length);
  attend.status = read_status(given.status);
}

void read_score_options(const foveal_attend& given, Attend& attend) {
  require(std::isfinite(given.scale), "scale is {}, but must be finite", given.scale);
  require(given.softcap == 0 || (std::isnormal(given.softcap) && given.softcap > 0),
          "softcap is {}, but must be positive and finite", given.softcap);
  const auto default_scale =
      static_cast<float>(1 / std::sqrt(static_cast<double>(attend.head_dim())));
  attend.scale = given.scale != 0 ? given.scale : default_scale;
  // Dividing by more would leave subnormals, which a GPU takes for zero.
  attend.softcap = std::min(given.softcap, 0x1p96F);
  attend.round_cache_to_f16 = given.round_cache_to_f16;
}

void read_positions(const foveal_attend& given, Attend& attend) {
  attend.causal = given.causal;
  attend.window = read_window(given);
  if (given.alignment == FOVEAL_ALIGN_TO_LAST_KEY) {
    require(given.query_offset == 0 && !attend.query_offsets,
            "a query offset needs alignment to be FOVEAL_ALIGN_TO_OFFSET");
    return;
  }
  require(given.alignment == FOVEAL_ALIGN_TO_OFFSET, "alignment has the unknown value {}",
          int{given.alignment});
  require(given.query_offset == 0 || !attend.query_offsets,
          "query_offset and query_offsets are both given");
  require(given.query_offset >= -max_length && given.query_offset <= max_length,
          "query_offset is {}, and the limit is {} either way", given.query_offset, max_length);
  attend.query_offset = given.query_offset;
}

void check_ring_holds(const Attend& attend, std::int64_t queries) {
  require(queries <= attend.most_sequence_queries(),
          "a ring of {} slots is too small for a window of {} and {} queries, which need {}",
          attend.cache.capacity(), attend.window.left + 1, queries, attend.window.left + queries);
}

void check_ring(const Attend& attend) {
  require(attend.window.left != Window::unbounded && attend.batch.kv_lengths,
          "a ring needs a window and kv_lengths");
  require(!attend.query_offset, "a ring takes no query offset, as it holds only the last keys");
  check_ring_holds(attend, attend.batch.is_packed() ? 1 : attend.batch.tokens);
}

void check_has_block_row(const Blocks& blocks, std::int64_t sequence, std::int64_t position) {
  require(position < blocks.rows() * blocks.size,
          "sequence {} has a query at position {}, past the {} rows of {} tokens that {} has",
          sequence, position, blocks.rows(), blocks.size, blocks.row_offsets.name);
}

// Nothing if only the device can see key_ranges.
KeyRange keys_in_use(const Attend& attend, std::int64_t sequence, std::int64_t keys,
                     std::int64_t first_position) {
  const std::int64_t queries = attend.batch.lengths_of(sequence).q_length;
  if (!attend.key_ranges) return attend.window.keys(keys, first_position, queries);
  KeyRange used;
  for (std::int64_t token = 0; attend.key_ranges.host != nullptr && token < queries; ++token) {
    used = used.hull(attend.visible_keys(keys, first_position + token,
                                         attend.batch.row_index(sequence, 0, token)));
  }
  return used;
}

// What depends on several lengths at once, where the host can see them all.
void check_sequences(const Attend& attend) {
  if (!attend.cache.is_ring && !attend.cache.page_table && !attend.blocks) return;
  if (!attend.batch.is_on_host() ||
      (attend.query_offsets && attend.query_offsets.host == nullptr)) {
    check_layout(attend.blocks, attend.kv_length, std::nullopt);
    return;
  }
  std::vector<Positions> queries;
  const bool differ = attend.cache.page_table.host != nullptr || attend.query_offsets;
  const std::int64_t sequences = differ ? attend.batch.size : attend.batch.distinct_sequences();
  for (std::int64_t sequence = 0; sequence < sequences; ++sequence) {
    const SequenceLengths lengths = attend.batch.lengths_of(sequence);
    if (lengths.q_length == 0) continue;
    if (attend.cache.is_ring) check_ring_holds(attend, lengths.q_length);
    const std::int64_t keys = lengths.kv_length.value_or(attend.kv_length);
    const std::int64_t first = attend.query_offsets
                                   ? attend.query_offsets.host_integer({sequence, 0, 0, 0})
                                   : attend.query_offset.value_or(keys - lengths.q_length);
    if (attend.blocks) {
      check_has_block_row(attend.blocks, sequence, first + lengths.q_length - 1);
      queries.push_back({first, first + lengths.q_length});
    }
    if (attend.cache.page_table && !attend.masks_missing_pages)
      check_pages(attend.cache, sequence, keys_in_use(attend, sequence, keys, first));
  }
  check_layout(attend.blocks, attend.kv_length, queries);
}

}  // namespace

Window read_window(const foveal_attend& given) {
  require(given.window >= 0, "window is {}, but must be at least 1", given.window);
  const auto [enabled, left, right] = given.two_sided_window;
  if (!enabled) {
    require(left == 0 && right == 0, "two_sided_window has sizes, but is not enabled");
    require(given.window == 0 || given.causal, "a window needs causal");
    return Window::of(given.causal, given.window);
  }
  require(given.window == 0, "window and two_sided_window are both given");
  require(left >= -1 && right >= -1,
          "window is ({}, {}), but each side must be at least 0, or -1 for no limit", left, right);
  const auto side = [](std::int64_t keys) {
    return keys == -1 ? Window::unbounded : std::min(keys, Window::unbounded - 1);
  };
  return {side(left), given.causal ? 0 : side(right)};
}

Attend validate(const foveal_attend& given) {
  Attend attend;
  read_main_tensors(given, attend);
  read_mask_and_keys(given, attend);
  read_mask_options(given, attend);
  read_other_tensors(given, attend);
  read_score_options(given, attend);
  read_positions(given, attend);
  attend.key_ranges = read_key_ranges(given, attend);
  attend.blocks = read_blocks(given.blocks);
  attend.indices = read_indices(given, attend);
  attend.batch_invariant = given.batch_invariant;
  attend.tuning = read_tuning(given.tuning);
  if (attend.cache.is_ring) check_ring(attend);
  check_sequences(attend);
  return attend;
}

KeyRange Attend::visible_keys(std::int64_t keys, std::int64_t position, Axes query) const {
  const KeyRange in_window = window.keys(keys, position);
  if (!key_ranges) return in_window;
  query[channel_axis] = 0;
  const std::byte* begin = key_ranges.host_address(query);
  return KeyRange{read_at<std::int32_t>(begin),
                  read_at<std::int32_t>(begin + key_ranges.stride_bytes(channel_axis))}
      .within(in_window);
}

// A list serves the heads of one token. It reads keys at a third of dense attention's rate for 16
// heads, and at that rate for a decode step.
bool Attend::has_sparse_mask() const {
  if (max_visible_keys == 0 || blocks || indices || batch_invariant) return false;
  if (mask.without_repeats().values.shape[head_axis] != 1) return false;
  constexpr std::int64_t full_group = 16;
  const std::int64_t list_cost =
      batch.tokens == 1 ? 2 : 3 * full_group / std::min(group_size(), full_group);
  return list_cost * max_visible_keys <= std::min(kv_length, cache.capacity());
}

Traits Attend::traits() const {
  const bool has_window =
      window.left != Window::unbounded || (!causal && window.right != Window::unbounded);
  const bool has_promise = max_visible_keys != 0;
  return {
      {"the batch", Trait::at_most, batch.size},
      {"the number of queries", Trait::at_most, batch.tokens},
      {"the number of keys", Trait::at_most, cache.capacity()},
      {"the number of query heads", Trait::same, q_heads()},
      {"the number of KV heads", Trait::same, cache.heads()},
      {"the head size of q", Trait::same, head_dim()},
      {"the head size of v", Trait::same, value_dim()},
      {"causal", Trait::same_flag, std::int64_t{causal}},
      {"having a window", Trait::stays_false, std::int64_t{has_window}},
      {"having max_visible_keys", Trait::same_flag, std::int64_t{has_promise}},
      {"max_visible_keys", Trait::at_most, max_visible_keys},
      {"having max_visible_keys and a mask for each head", Trait::stays_false,
       std::int64_t{has_promise && mask.without_repeats().values.shape[head_axis] != 1}},
      {"having a softcap", Trait::stays_false, std::int64_t{softcap != 0}},
      {"round_cache_to_f16", Trait::same_flag, std::int64_t{round_cache_to_f16}},
      {"ring", Trait::same_flag, std::int64_t{cache.is_ring}},
      {"the length of an index list", Trait::at_most, indices.shape[channel_axis]},
      {"the block size", Trait::same, blocks.size},
      {"having a block layout for each head", Trait::stays_false,
       std::int64_t{blocks.layouts() > 1}},
      {"batch_invariant", Trait::same_flag, std::int64_t{batch_invariant}},
      {"tuning.kernel", Trait::same, tuning.kernel},
      {"tuning.key_splits", Trait::same, tuning.key_splits},
      {"q having adjacent channels and rows aligned to 16 bytes", Trait::stays_true,
       std::int64_t{q.is_vectorized()}},
      {"k having adjacent channels and rows aligned to 16 bytes", Trait::stays_true,
       std::int64_t{cache.k.is_vectorized()}},
      {"v having adjacent channels and rows aligned to 16 bytes", Trait::stays_true,
       std::int64_t{cache.v.is_vectorized()}},
      {"out having adjacent channels and rows aligned to 16 bytes", Trait::stays_true,
       std::int64_t{out.is_vectorized()}},
  };
}

}  // namespace foveal::core
