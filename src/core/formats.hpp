// The formats of a cache: one table, from which their shapes and checks follow.
#pragma once

#include <foveal/foveal.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/arithmetic.hpp"

namespace foveal::core {

inline constexpr std::int64_t block_channels = 32;

// A block has its scale, its minimum if any, the fifth bits if any, and then the quants. A value is
// (quant - zero_point) * scale + minimum. Narrow quants have channel i in the low half of byte i,
// and channel i + 16 in the high half.
struct BlockCoding {
  int quant_bits = 0;
  int zero_point = 0;  // Quants of eight bits are signed instead.
  bool has_minimum = false;
  const std::array<std::int8_t, 16>* levels = nullptr;  // What the quants stand for, if not even.

  [[nodiscard]] constexpr int fifth_bits_at() const { return has_minimum ? 4 : 2; }
  [[nodiscard]] constexpr int quants_at() const {
    return fifth_bits_at() + (quant_bits == 5 ? 4 : 0);
  }
};

struct CacheFormat : foveal_format {
  BlockCoding coding;

  [[nodiscard]] bool is_quantized() const { return scales != FOVEAL_SCALES_NONE; }
  [[nodiscard]] bool has_blocks() const { return scales == FOVEAL_SCALES_IN_BLOCKS; }
  // The last axis of a tensor, for so many channels, and the other way round. The first throws if
  // they do not fill whole blocks.
  [[nodiscard]] std::int64_t row_elements(std::int64_t channels) const;
  [[nodiscard]] std::int64_t channels(std::int64_t elements) const {
    return has_blocks() ? elements / block_bytes * block_channels : elements;
  }
  // The last axis of the scales that lie beside each row; 0 if there are none.
  [[nodiscard]] std::int64_t row_scales(std::int64_t channels) const {
    return scales == FOVEAL_SCALES_PER_ROW ? divide_up<std::int64_t>(channels, scale_channels) : 0;
  }
};

std::span<const CacheFormat> cache_formats();
// Null if there is none.
const CacheFormat* find_format(foveal_dtype dtype);
const CacheFormat* find_format(std::string_view name);
// `subject` is what has that dtype, for the error.
const CacheFormat& cache_format(foveal_dtype dtype, std::string_view subject = "the cache");

// Of any tensor. The table is held to it.
constexpr bool has_blocks(foveal_dtype dtype) { return dtype >= FOVEAL_DTYPE_Q8_0; }

}  // namespace foveal::core
