// The tensors that hold K and V, and where a position lies in them.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <optional>

#include "core/formats.hpp"
#include "core/tensor.hpp"
#include "core/window.hpp"

namespace foveal::core {

struct Cache {
  Tensor k, v, k_scales, v_scales, page_table;
  bool is_ring = false;

  [[nodiscard]] const CacheFormat& key_format() const { return cache_format(k.dtype); }
  // That of K, if there is no V.
  [[nodiscard]] const CacheFormat& value_format() const { return cache_format((v ? v : k).dtype); }
  [[nodiscard]] bool has_dtype(foveal_dtype dtype) const {
    return k.dtype == dtype || v.dtype == dtype;
  }
  [[nodiscard]] bool is_quantized() const {
    return key_format().is_quantized() || value_format().is_quantized();
  }
  [[nodiscard]] std::int64_t sequences() const {
    return (page_table ? page_table : k).shape[sequence_axis];
  }
  [[nodiscard]] std::int64_t heads() const { return k.shape[head_axis]; }
  [[nodiscard]] std::int64_t page_size() const { return k.shape[token_axis]; }
  // The keys that one sequence can hold at a time.
  [[nodiscard]] std::int64_t capacity() const {
    return k.shape[token_axis] * (page_table ? page_table.shape[token_axis] : 1);
  }
  // The largest length, which in a ring counts the keys that are gone too.
  [[nodiscard]] std::int64_t most_keys() const;
  // Where V is a run of K's channels, the first of them.
  [[nodiscard]] std::optional<std::int64_t> start_of_values_in_keys() const;
  // A key's index in k, v and their scales. A page table has to be in host memory.
  [[nodiscard]] Axes index_of(std::int64_t sequence, std::int64_t head,
                              std::int64_t position) const;
};

// The members of an operation that describe its cache.
struct GivenCache {
  const char* k_name;
  const char* v_name;
  const foveal_tensor &k, &v, &k_scales, &v_scales, &page_table;
  bool ring;
  bool is_packed = false;
};

// v may be absent.
Cache read_cache(const GivenCache& given, Access access);
// One that suits `rows`, which are the queries or the new keys.
Cache read_cache(const GivenCache& given, const Tensor& rows, std::int64_t batch, Access access);

// Checks the pages that hold those keys of a sequence, if the host can see them. The others may be
// anything.
void check_pages(const Cache& cache, std::int64_t sequence, KeyRange keys);

}  // namespace foveal::core
