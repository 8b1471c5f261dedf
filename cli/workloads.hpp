// Shapes to plan for and to measure.
#pragma once

#include <cstdint>
#include <foveal/foveal.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core/attend.hpp"

namespace foveal::cli {

inline constexpr std::int64_t picked_block_tokens = 4;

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
  foveal_dtype dtype = FOVEAL_DTYPE_F16;  // With an int8 cache, the other tensors are f16.
  LocalStrided blocks{};                  // Dense without a block size. It covers all the keys.
  std::int64_t picked_blocks = 0;         // At random, for the index list of each query.
  std::int64_t page_size = 0;             // 0 is not paged.
  // If not 0, the call is made for this many keys, and reads its length.
  std::int64_t capacity = 0;
  bool has_dense_mask = false;  // Which then does the work of `causal` and `window`.
};

// What can be changed about any workload.
struct Variation {
  std::optional<foveal_dtype> dtype;
  std::int64_t page_size = 0;
  std::int64_t capacity = 0;
  bool has_dense_mask = false;
};

Workload varied(Workload workload, const Variation& variation);

const std::vector<Workload>& standard_workloads();

// Small enough for a software driver.
Workload shrunk(Workload workload);

std::optional<BlockLayout> layout_of(const Workload& workload);

// With dense tensors that have no memory, and without its layout.
Attend signature_of(const Workload& workload);

// Validates it before memory is taken.
void require_runnable(const Workload& workload, const Device& device);

core::Attend validated(Attend attend);

}  // namespace foveal::cli
