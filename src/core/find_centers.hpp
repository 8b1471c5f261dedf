// The centres of a quantised cache's keys, found on the device, for a layer that is replayed.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "core/batch.hpp"
#include "core/traits.hpp"

namespace foveal::core {

// A centre is each channel's median over so many of a sequence's first keys. A mean would follow
// the very first, which models make unlike the rest.
inline constexpr std::int64_t center_samples = 32;

// Numbers that are not finite are left out, and the median of none is 0.
inline float center_of(std::vector<float> samples) {
  std::erase_if(samples, [](float sample) { return !std::isfinite(sample); });
  if (samples.empty()) return 0;
  std::ranges::sort(samples);
  return std::midpoint(samples[(samples.size() - 1) / 2], samples[samples.size() / 2]);
}

// It has no struct in the C ABI. Only the sequences that have no older keys get a new centre.
struct FindCenters {
  Tensor new_keys;  // f32 [B, Hkv, S, D]
  Tensor centers;   // f32 [B, Hkv, 1, D]
  Batch batch;

  template <class Self>
  static auto tensors(Self& self) {
    return std::vector{&self.new_keys, &self.centers, &self.batch.kv_lengths,
                       &self.batch.q_lengths};
  }
  // The step that makes the new keys has checked their sizes.
  [[nodiscard]] static Traits traits() { return {}; }
};

}  // namespace foveal::core
