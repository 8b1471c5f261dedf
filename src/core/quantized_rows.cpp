#include "core/quantized_rows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace foveal::core {
namespace {

constexpr std::size_t half_block = block_channels / 2;

int level_at(const BlockCoding& coding, const std::byte* block, std::size_t channel) {
  const std::byte* quants = block + coding.quants_at();
  if (coding.quant_bits == 8) return read_at<std::int8_t>(quants + channel);
  unsigned quant =
      read_at<std::uint8_t>(quants + channel % half_block) >> (channel / half_block * 4) & 15U;
  if (coding.quant_bits == 5)
    quant |= (read_at<std::uint32_t>(block + coding.fifth_bits_at()) >> channel & 1U) << 4U;
  return coding.levels != nullptr ? coding.levels->at(quant)
                                  : static_cast<int>(quant) - coding.zero_point;
}

void decode_block(const BlockCoding& coding, const std::byte* block, std::span<double> values) {
  const double scale = load_element(block, FOVEAL_DTYPE_F16);
  const double minimum = coding.has_minimum ? load_element(block + 2, FOVEAL_DTYPE_F16) : 0;
  for (std::size_t channel = 0; channel < values.size(); ++channel)
    values[channel] = level_at(coding, block, channel) * scale + minimum;
}

// Before it is rounded to f16.
float scale_for(const BlockCoding& coding, std::span<const float> values) {
  const auto [least, most] = std::ranges::minmax(values);
  if (coding.has_minimum) return (most - least) / static_cast<float>((1 << coding.quant_bits) - 1);
  const float extreme = *std::ranges::max_element(values, {}, [](float x) { return std::abs(x); });
  return coding.quant_bits == 8 ? std::abs(extreme) / 127
                                : extreme / static_cast<float>(-coding.zero_point);
}

void put_quant(const BlockCoding& coding, std::byte* block, std::size_t channel, int quant) {
  std::byte* quants = block + coding.quants_at();
  const auto bits = static_cast<std::byte>(quant);
  if (coding.quant_bits == 8) {
    quants[channel] = bits;
    return;
  }
  quants[channel % half_block] |= (bits & std::byte{15}) << (channel / half_block * 4);
  if (coding.quant_bits == 5)
    block[coding.fifth_bits_at() + static_cast<std::ptrdiff_t>(channel / 8)] |=
        bits >> 4U << channel % 8;
}

}  // namespace

std::vector<double> decoded_row(const Tensor& rows, const Tensor& scales, const Axes& index) {
  const CacheFormat& format = cache_format(rows.dtype);
  std::vector<double> values(static_cast<std::size_t>(rows.channels()));
  const std::byte* stored = rows.host_address(index);
  if (format.has_blocks()) {
    for (std::size_t first = 0; first < values.size();
         first += block_channels, stored += format.block_bytes)
      decode_block(format.coding, stored, std::span(values).subspan(first, block_channels));
    return values;
  }
  load_elements(stored, rows.stride_bytes(channel_axis), rows.dtype, values);
  const std::size_t group = format.scale_channels != 0 ? format.scale_channels : values.size();
  Axes scale_index = index;
  for (std::size_t first = 0; scales && first < values.size();
       first += group, ++scale_index.back()) {
    const double scale = scales.host_element(scale_index);
    for (double& value : std::span(values).subspan(first, std::min(group, values.size() - first)))
      value *= scale;
  }
  return values;
}

void encode_block(const BlockCoding& coding, std::span<const float, block_channels> values,
                  std::byte* block) {
  std::fill_n(block, coding.quants_at() + (coding.quant_bits == 8 ? 32 : 16), std::byte{});
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    store_element(block, FOVEAL_DTYPE_F16, std::numeric_limits<double>::quiet_NaN());
    return;
  }
  std::array<float, block_channels> kept{};
  std::ranges::transform(values, kept.begin(), [](float value) {
    return std::clamp(value, -largest_quantized, largest_quantized);
  });
  const float scale = scale_for(coding, kept);
  const float minimum = coding.has_minimum ? std::ranges::min(kept) : 0;
  store_element(block, FOVEAL_DTYPE_F16, scale);
  if (coding.has_minimum) store_element(block + 2, FOVEAL_DTYPE_F16, minimum);
  constexpr float least_scale = 0x1p-100F;  // Far below f16, and its inverse is still finite.
  const float inverse = std::abs(scale) < least_scale ? 0 : 1 / scale;
  for (std::size_t channel = 0; channel < kept.size(); ++channel) {
    const float steps = (kept[channel] - minimum) * inverse;
    const int quant =
        coding.quant_bits == 8
            ? static_cast<int>(std::lround(steps))
            : std::min(static_cast<int>(steps + (static_cast<float>(coding.zero_point) + 0.5F)),
                       (1 << coding.quant_bits) - 1);
    put_quant(coding, block, channel, quant);
  }
}

void encode_e4m3(float value, float scale, std::byte* element) {
  constexpr float largest = 448;
  const float quotient = scale == 0 ? 0 : std::clamp(value / scale, -largest, largest);
  store_element(element, FOVEAL_DTYPE_F8_E4M3, std::isfinite(value) ? quotient : value);
}

}  // namespace foveal::core
