#include "workloads/workloads.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace foveal::cli {

const std::vector<Workload>& standard_workloads() {
  constexpr LocalStrided phi_3_small{
      .block_size = 64, .local_blocks = 16, .stride = 8, .layouts = 8};
  // clang-format off
  static const std::vector<Workload> workloads{
    // name           batch heads   queries keys    head_dim causal window
    {"prefill-1k",     1,   24, 8,  1024,   1024,   128, 0,  true},
    {"prefill-8k",     1,   32, 8,  8192,   8192,   128, 0,  true},
    {"prefill-window", 1,   24, 8,  8192,   8192,   128, 0,  true,  2048},
    {"prefill-d64",    1,   24, 8,  1024,   1024,   64,  0,  true},
    {"prefill-d256",   1,   24, 8,  1024,   1024,   256, 0,  true},
    {"prefill-d512",   1,   24, 8,  1024,   1024,   512, 0,  true},
    {"decode-1k",      1,   32, 8,  1,      1024,   128},
    {"decode-32k",     1,   32, 8,  1,      32768,  128},
    {"decode-128k",    1,   32, 8,  1,      131072, 128},
    {"decode-batch",   16,  32, 8,  1,      8192,   128},
    {"decode-speech",  1,   20, 20, 1,      1500,   64},
    {"decode-int8",    1,   32, 8,  1,      131072, 128, 0,  false, 0, FOVEAL_DTYPE_I8},
    {"block-prefill",  1,   32, 8,  8192,   8192,   128, 0,  true,  0, FOVEAL_DTYPE_F16, phi_3_small},
    {"block-decode",   16,  32, 8,  1,      8192,   128, 0,  true,  0, FOVEAL_DTYPE_F16, phi_3_small},
    {"topk-prefill",   1,   24, 2,  2048,   32768,  256, 0,  false, 0, FOVEAL_DTYPE_I8, {}, 512},
    {"topk-decode",    1,   24, 2,  1,      131072, 256, 0,  false, 0, FOVEAL_DTYPE_I8, {}, 512},
    {"chunk-8k",       1,   32, 8,  512,    8192,   128, 0,  true},
    {"chunk-32k",      1,   32, 8,  512,    32768,  128, 0,  true},
    {"chunk-d256",     1,   24, 4,  512,    32768,  256, 0,  true},
    {"chunk-d512",     1,   32, 4,  512,    32768,  512, 0,  true},
    {"verify-32k",     1,   32, 8,  16,     32768,  128, 0,  true},
    {"image",          1,   24, 24, 4608,   4608,   128},
    {"encoder",        32,  12, 12, 512,    512,    64},
    {"mla-decode",     16,  128, 1, 1,      8192,   576, 512, false, 0, FOVEAL_DTYPE_F16, {}, 0, true},
    {"mla-prefill",    1,   32, 32, 4096,   4096,   192, 128, true},
    {"decode-shared",  1,   32, 8,  1,      131072, 128, 0,  false, 0, FOVEAL_DTYPE_F16, {}, 0, false, 256},
  };
  // clang-format on
  return workloads;
}

Workload shrunk(Workload workload) {
  constexpr std::int64_t factor = 32;
  workload.batch = std::min<std::int64_t>(workload.batch, 2);
  for (std::int64_t* length :
       {&workload.q_length, &workload.kv_length, &workload.window, &workload.capacity,
        &workload.blocks.local_blocks, &workload.picked_blocks, &workload.scattered_run}) {
    *length = (*length + factor - 1) / factor;
  }
  return workload;
}

Workload varied(Workload workload, const Variation& variation) {
  workload.dtype = variation.dtype.value_or(workload.dtype);
  workload.value_dtype = variation.value_dtype;
  workload.rounds_cache = variation.rounds_cache;
  workload.page_size = variation.page_size;
  workload.capacity = variation.capacity;
  workload.visibility = variation.visibility;
  workload.has_ggml_tensors = variation.has_ggml_tensors;
  workload.is_packed = variation.is_packed;
  if (workload.scattered_run != 0 && !workload.has_mask())
    workload.visibility = Visibility::boolean_mask;
  // Scales and spare slots are laid out for K and V apart.
  workload.has_values_in_keys &=
      !workload.key_format().is_quantized() && !workload.value_dtype && workload.capacity == 0;
  core::require(!workload.is_packed || (!workload.has_mask() && workload.picked_blocks == 0),
                "--packed does not go with the masks or index lists of {}", workload.name);
  core::require(workload.capacity == 0 || workload.capacity >= workload.kv_length,
                "the capacity is {}, less than the {} keys", workload.capacity, workload.kv_length);
  return workload;
}

// The golden ratio scatters them evenly, and other programs can repeat it.
bool is_own_run(std::int64_t run) {
  return static_cast<std::uint32_t>(run * 2654435761) < 1U << 30U;
}

std::optional<BlockLayout> layout_of(const Workload& workload) {
  LocalStrided recipe = workload.blocks;
  if (recipe.block_size == 0) return {};
  recipe.length = workload.kv_length;
  return BlockLayout::local_strided(recipe);
}

}  // namespace foveal::cli
