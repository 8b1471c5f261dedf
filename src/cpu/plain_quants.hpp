// The ONNX operators' caches, whose scales are fixed; see core::Append.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "cpu/rows.hpp"

namespace foveal::cpu {

inline std::span<float> load_nibbles(const core::Tensor& rows, const core::Axes& index,
                                     float* row) {
  const std::byte* bytes = rows.host_address(index);
  const std::int64_t count = rows.shape[core::channel_axis];
  const std::int64_t step = rows.stride_bytes(core::channel_axis);
  for (std::int64_t pair = 0; pair < count; ++pair) {
    const int both = std::to_integer<int>(bytes[pair * step]);
    row[2 * pair] = static_cast<float>(both % 16 - 8);
    row[2 * pair + 1] = static_cast<float>((both >> 4) - 8);
  }
  return {row, to_size(2 * count)};
}

// False if a value is not finite.
inline bool store_plain_quants(const Simd& simd, std::span<float> row, bool as_nibbles,
                               const core::Tensor& rows, const core::Axes& slot) {
  const float limit = as_nibbles ? 8 : 128;
  const bool are_finite = std::ranges::all_of(row, [](float x) { return std::isfinite(x); });
  for (float& value : row)
    value = are_finite ? std::nearbyint(std::clamp(value, -limit, limit - 1)) : 0;
  if (as_nibbles) {
    // As signed bytes.
    for (std::size_t pair = 0; pair < row.size() / 2; ++pair) {
      const float both = row[2 * pair] + 8 + 16 * (row[2 * pair + 1] + 8);
      row[pair] = both < 128 ? both : both - 256;
    }
  }
  store_row(simd, row.data(), rows, slot);
  return are_finite;
}

}  // namespace foveal::cpu
