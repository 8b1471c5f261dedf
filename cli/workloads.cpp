#include "workloads.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/operation.hpp"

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
  };
  // clang-format on
  return workloads;
}

Workload shrunk(Workload workload) {
  constexpr std::int64_t factor = 32;
  workload.batch = std::min<std::int64_t>(workload.batch, 2);
  for (std::int64_t* length :
       {&workload.q_length, &workload.kv_length, &workload.window, &workload.capacity,
        &workload.blocks.local_blocks, &workload.picked_blocks}) {
    *length = (*length + factor - 1) / factor;
  }
  return workload;
}

Workload varied(Workload workload, const Variation& variation) {
  workload.dtype = variation.dtype.value_or(workload.dtype);
  workload.page_size = variation.page_size;
  workload.capacity = variation.capacity;
  workload.has_dense_mask = variation.has_dense_mask;
  core::require(workload.capacity == 0 || workload.capacity >= workload.kv_length,
                "the capacity is {}, less than the {} keys", workload.capacity, workload.kv_length);
  return workload;
}

std::optional<BlockLayout> layout_of(const Workload& workload) {
  LocalStrided recipe = workload.blocks;
  if (recipe.block_size == 0) return {};
  recipe.length = workload.kv_length;
  return BlockLayout::local_strided(recipe);
}

Attend signature_of(const Workload& workload) {
  const std::int64_t value_dim = workload.value_dim != 0 ? workload.value_dim : workload.head_dim;
  const bool is_int8 = workload.dtype == FOVEAL_DTYPE_I8;
  const auto rows = [&](std::int64_t channels) {
    return tensor(is_int8 ? FOVEAL_DTYPE_F16 : workload.dtype,
                  {workload.batch, workload.q_heads, workload.q_length, channels});
  };
  Attend attend{.q = rows(workload.head_dim),
                .out = rows(value_dim),
                .causal = workload.causal,
                .window = workload.window};
  if (workload.has_dense_mask) {
    core::require(workload.window == 0 || (workload.causal && workload.window > 0),
                  "a window has to be positive, and needs causal");
    attend.causal = false;
    attend.window = 0;
    attend.mask = tensor(FOVEAL_DTYPE_BOOL, {workload.q_length, workload.kv_length});
  }
  if (workload.picked_blocks != 0) {
    attend.indices = tensor(FOVEAL_DTYPE_I32, {workload.batch, 1, workload.q_length,
                                               workload.picked_blocks * picked_block_tokens});
  }
  // Bounded, so that nonsense reaches the library's checks without overflowing here.
  const auto bounded = [](std::int64_t size) {
    return std::clamp<std::int64_t>(size, -1, core::max_length + 1);
  };
  const std::int64_t room = std::max(workload.capacity, workload.kv_length);
  Shape cached{workload.batch, workload.kv_heads, room, 0};
  if (workload.page_size != 0) {
    const auto pages_for = [&](std::int64_t keys) {
      return core::divide_up(bounded(keys), workload.page_size);
    };
    cached = {bounded(workload.batch) * pages_for(workload.kv_length), workload.kv_heads,
              workload.page_size, 0};
    attend.page_table = tensor(FOVEAL_DTYPE_I32, {workload.batch, pages_for(room)});
  }
  if (workload.page_size != 0 || workload.capacity != 0)
    attend.kv_lengths = tensor(FOVEAL_DTYPE_I32, {workload.batch});
  const auto describe = [&](Tensor& values, Tensor& scales, std::int64_t channels) {
    cached.back() = channels;
    values = tensor(workload.dtype, cached);
    cached.back() = core::divide_up<std::int64_t>(bounded(channels), FOVEAL_SCALE_GROUP);
    if (is_int8) scales = tensor(FOVEAL_DTYPE_F16, cached);
  };
  describe(attend.k, attend.k_scales, workload.head_dim);
  describe(attend.v, attend.v_scales, value_dim);
  return attend;
}

void require_runnable(const Workload& workload, const Device& device) {
  static_cast<void>(device.explain(signature_of(workload)));
  core::require(workload.batch > 0 && workload.q_length > 0 && workload.kv_length > 0,
                "the workload has nothing to compute");
}

core::Attend validated(Attend attend) {
  return std::get<core::Attend>(core::validate(detail::header(attend)));
}

}  // namespace foveal::cli
