// Rows of a cache in host memory, to and from numbers, an element at a time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/formats.hpp"
#include "core/tensor.hpp"

namespace foveal::core {

// 127 times a scale, and still an f16. Larger values saturate in int8 and in blocks.
inline constexpr float largest_quantized = 65024;

// The values that a row of k or v stands for.
std::vector<double> decoded_row(const Tensor& rows, const Tensor& scales, const Axes& index);

// These two round as ggml and ml_dtypes do. A block with a value that is not finite gets NaN as its
// scale, and fp8 saturates.
void encode_block(const BlockCoding& coding, std::span<const float, block_channels> values,
                  std::byte* block);
void encode_e4m3(float value, float scale, std::byte* element);

}  // namespace foveal::core
