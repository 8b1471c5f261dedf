#include "workloads.hpp"

#include <algorithm>

namespace foveal::cli {

const std::vector<Workload>& standard_workloads() {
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
  };
  // clang-format on
  return workloads;
}

Workload shrunk(Workload workload) {
  constexpr std::int64_t factor = 32;
  workload.batch = std::min<std::int64_t>(workload.batch, 2);
  for (std::int64_t* length : {&workload.q_length, &workload.kv_length, &workload.window}) {
    *length = (*length + factor - 1) / factor;
  }
  return workload;
}

Attend signature_of(const Workload& workload) {
  const std::int64_t value_dim = workload.value_dim != 0 ? workload.value_dim : workload.head_dim;
  const auto rows = [&](std::int64_t heads, std::int64_t length, std::int64_t channels) {
    return tensor(workload.dtype, {workload.batch, heads, length, channels});
  };
  return {.q = rows(workload.q_heads, workload.q_length, workload.head_dim),
          .k = rows(workload.kv_heads, workload.kv_length, workload.head_dim),
          .v = rows(workload.kv_heads, workload.kv_length, value_dim),
          .out = rows(workload.q_heads, workload.q_length, value_dim),
          .causal = workload.causal,
          .window = workload.window};
}

double visible_pairs(const Workload& workload) {
  double pairs = 0;
  for (std::int64_t later = 0; later < workload.q_length; ++later) {
    const std::int64_t keys = workload.causal
                                  ? std::max<std::int64_t>(workload.kv_length - later, 0)
                                  : workload.kv_length;
    pairs += static_cast<double>(workload.window != 0 ? std::min(keys, workload.window) : keys);
  }
  return pairs * static_cast<double>(workload.batch * workload.q_heads);
}

}  // namespace foveal::cli
