// Caches of every kind, and the other inputs of `append`, for cases to build on.
#pragma once

#include "check/trial.hpp"

namespace foveal::check {

struct CacheKind {
  std::int64_t page_size = 0;  // 0 is not paged.
  bool is_ring = false;
  Layout layout;
};

struct CacheTensors {
  Tensor k, v, k_scales, v_scales, page_table;
  bool ring = false;

  [[nodiscard]] CacheView view() const;
  [[nodiscard]] Attend in(Attend attend) const;
  [[nodiscard]] Append in(Append append) const;
};

// With room for sizes.kv_length keys, and NaN in every slot. Pages are dealt out at random.
CacheTensors empty_cache(Trial& trial, const Sizes& sizes, const CacheKind& kind = {});
// The same, with values of unit variance.
CacheTensors random_cache(Trial& trial, const Sizes& sizes, const CacheKind& kind = {});
// Over such a cache, with f16 queries if K is quantised.
Attend cached_attend(Trial& trial, const Sizes& sizes, const CacheKind& kind = {});

// New rows of `dtype` for an empty cache of these sizes.
Append random_append(Trial& trial, const Sizes& sizes, foveal_dtype dtype,
                     const CacheKind& kind = {});

// Skips the case if the device has no room for it.
Buffer huge_buffer(const Device& device, std::uint64_t size_bytes);

// The usual tables, of base 10,000.
Rotary rotary_tables(Trial& trial, std::int64_t positions, std::int64_t pairs,
                     foveal_dtype dtype = f32);

// The view [tokens, heads, ...] of a tensor [1, heads, tokens, ...].
Tensor packed(const Tensor& rows);

}  // namespace foveal::check
