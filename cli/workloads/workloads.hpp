// Shapes to plan for and to measure.
#pragma once

#include <cstdint>
#include <foveal/foveal.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core/formats.hpp"

namespace foveal::cli {

inline constexpr std::int64_t picked_block_tokens = 4;

// How a call says which keys its queries see.
enum class Visibility : std::uint8_t {
  options,
  key_ranges,
  boolean_mask,
  ggml_mask,  // Additive f16, over keys that are padded to a multiple of 256.
};

struct Workload {
  std::string name = "custom";
  std::int64_t batch = 1;
  std::int64_t q_heads = 32;
  std::int64_t kv_heads = 8;
  std::int64_t q_length = 1;
  std::int64_t kv_length = 1024;
  std::int64_t head_dim = 128;
  std::int64_t value_dim = 0;  // 0 is the head_dim.
  bool causal = false;
  std::int64_t window = 0;
  foveal_dtype dtype = FOVEAL_DTYPE_F16;  // Beside quantised keys, the other tensors are f16.
  LocalStrided blocks{};                  // Dense without a block size. It covers all the keys.
  std::int64_t picked_blocks = 0;         // At random, for the index list of each query.
  bool has_values_in_keys = false;        // V is the first channels of K.
  // If not 0, the cache is shared with three other sequences, in runs of so many keys.
  std::int64_t scattered_run = 0;
  foveal_two_sided_window two_sided_window{};
  std::int64_t page_size = 0;  // 0 is not paged.
  // If not 0, the call is made for this many keys, and reads its length.
  std::int64_t capacity = 0;
  Visibility visibility = Visibility::options;
  bool has_ggml_tensors = false;  // f32 queries and outputs, and all rows token-major.
  bool is_packed = false;
  std::optional<foveal_dtype> value_dtype;
  bool rounds_cache = false;

  [[nodiscard]] const core::CacheFormat& key_format() const { return core::cache_format(dtype); }
  [[nodiscard]] const core::CacheFormat& value_format() const {
    return core::cache_format(value_dtype.value_or(dtype));
  }
  [[nodiscard]] foveal_dtype query_dtype() const {
    return key_format().is_quantized() ? FOVEAL_DTYPE_F16 : dtype;
  }
  [[nodiscard]] std::int64_t value_channels() const {
    return value_dim != 0 ? value_dim : head_dim;
  }
  [[nodiscard]] bool has_mask() const {
    return visibility == Visibility::boolean_mask || visibility == Visibility::ggml_mask;
  }
};

// What can be changed about any workload.
struct Variation {
  std::optional<foveal_dtype> dtype, value_dtype;
  std::int64_t page_size = 0;
  std::int64_t capacity = 0;
  Visibility visibility = Visibility::options;
  bool has_ggml_tensors = false;
  bool is_packed = false;
  bool rounds_cache = false;
};

Workload varied(Workload workload, const Variation& variation);

const std::vector<Workload>& standard_workloads();

// Small enough for a software driver.
Workload shrunk(Workload workload);

// Whether a run of a scattered cache holds the keys of the workload's sequence.
bool is_own_run(std::int64_t run);

std::optional<BlockLayout> layout_of(const Workload& workload);

}  // namespace foveal::cli
