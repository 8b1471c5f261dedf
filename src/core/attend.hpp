#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "core/batch.hpp"
#include "core/blocks.hpp"
#include "core/cache.hpp"
#include "core/mask.hpp"
#include "core/traits.hpp"
#include "core/tuning.hpp"
#include "core/window.hpp"

namespace foveal::core {

// foveal_attend, validated and with its defaults filled in.
struct Attend {
  Tensor q, out, lse;
  Cache cache;
  Batch batch;
  Blocks blocks;
  Mask mask;
  Tensor mask_factors, mask_summary;
  // Only from a KVCache: f32 [B, H, S], what its stored keys lack of each query's products.
  Tensor product_offsets;
  Tensor key_ranges, indices, query_offsets, alibi_slopes, sinks, gate, status;
  std::int64_t kv_length = 0;  // The most keys of a sequence, and their number without kv_lengths.
  float scale = 1;
  float softcap = 0;
  bool causal = false;
  Window window;  // With causality in it.
  std::optional<std::int64_t> query_offset;
  std::int64_t max_visible_keys = 0;  // 0 is no promise.
  bool masks_missing_pages = false;
  bool round_cache_to_f16 = false;
  bool batch_invariant = false;
  Tuning tuning;

  [[nodiscard]] std::int64_t q_heads() const { return q.shape[head_axis]; }
  [[nodiscard]] std::int64_t group_size() const { return q_heads() / cache.heads(); }
  [[nodiscard]] std::int64_t head_dim() const { return q.shape[channel_axis]; }
  [[nodiscard]] std::int64_t value_dim() const { return cache.v.channels(); }
  // In a ring, more would need keys that the last of them have overwritten.
  [[nodiscard]] std::int64_t most_sequence_queries() const {
    return cache.is_ring ? cache.capacity() - window.left : batch.tokens;
  }
  // Of every tile, as a mask does not.
  [[nodiscard]] bool modifies_scores() const { return softcap != 0 || alibi_slopes; }
  // The keys that the length, the window and key_ranges leave to the query at an index of the rows.
  // The host has to see key_ranges.
  [[nodiscard]] KeyRange visible_keys(std::int64_t keys, std::int64_t position, Axes query) const;
  // Whether a promise makes the mask so sparse that each query should list its keys.
  [[nodiscard]] bool has_sparse_mask() const;

  template <class Self>
  static auto tensors(Self& self) {
    return std::vector{&self.q,
                       &self.cache.k,
                       &self.cache.v,
                       &self.out,
                       &self.lse,
                       &self.mask.values,
                       &self.mask_factors,
                       &self.mask_summary,
                       &self.key_ranges,
                       &self.product_offsets,
                       &self.sinks,
                       &self.alibi_slopes,
                       &self.gate,
                       &self.blocks.row_offsets,
                       &self.blocks.columns,
                       &self.indices,
                       &self.batch.kv_lengths,
                       &self.batch.q_lengths,
                       &self.batch.q_starts,
                       &self.batch.kv_starts,
                       &self.query_offsets,
                       &self.cache.k_scales,
                       &self.cache.v_scales,
                       &self.cache.page_table,
                       &self.status};
  }
  [[nodiscard]] Traits traits() const;
};

// From causal and both kinds of window.
Window read_window(const foveal_attend& given);
Attend validate(const foveal_attend& given);

}  // namespace foveal::core
