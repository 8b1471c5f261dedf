// The tensors that hold K and V, and where a position lies in them.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <optional>

#include "core/tensor.hpp"
#include "core/window.hpp"

namespace foveal::core {

inline constexpr std::int64_t scale_group_channels = FOVEAL_SCALE_GROUP;

struct Cache {
  Tensor k, v, k_scales, v_scales, page_table;
  bool is_ring = false;

  [[nodiscard]] std::int64_t heads() const { return k.shape[head_axis]; }
  [[nodiscard]] std::int64_t page_size() const { return k.shape[token_axis]; }
  // The keys that one entry can hold at a time.
  [[nodiscard]] std::int64_t capacity() const {
    return k.shape[token_axis] * (page_table ? page_table.shape[token_axis] : 1);
  }
  // The largest length, which in a ring counts the keys that are gone too.
  [[nodiscard]] std::int64_t most_keys() const;
  // Where V is a run of K's channels, the first of them.
  [[nodiscard]] std::optional<std::int64_t> start_of_values_in_keys() const;
  // A key's index in k, v and their scales. A page table has to be in host memory.
  [[nodiscard]] Axes index_of(std::int64_t entry, std::int64_t head, std::int64_t position) const;
};

// An element of k or v in host memory, times its scale if there are any.
double cached_value(const Tensor& rows, const Tensor& scales, Axes index);

// The members of an operation that describe its cache.
struct GivenCache {
  const char* k_name;
  const char* v_name;
  const foveal_tensor &k, &v, &k_scales, &v_scales, &page_table;
  bool ring;
  bool is_packed = false;
};

// `rows` are the queries or the new keys. v may be absent.
Cache read_cache(const GivenCache& given, const Tensor& rows, std::int64_t batch, Access access);

// Checks the pages that hold those keys of an entry, if the host can see them. The others may be
// anything.
void check_pages(const Cache& cache, std::int64_t entry, KeyRange keys);

}  // namespace foveal::core
