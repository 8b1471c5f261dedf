#include "core/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/formats.hpp"

namespace foveal::core {
namespace {

struct DtypeFacts {
  const char* name;
  std::int64_t size_bytes;
};

// By enum value. ggml's blocks come after these, and their elements are bytes.
constexpr std::array<DtypeFacts, 10> facts{{{"none", 0},
                                            {"f32", 4},
                                            {"f16", 2},
                                            {"bf16", 2},
                                            {"i32", 4},
                                            {"bool", 1},
                                            {"i8", 1},
                                            {"i64", 8},
                                            {"f64", 8},
                                            {"f8_e4m3", 1}}};

float widen_f16(std::uint32_t bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  // Moved into a float's fields, only the exponent's bias is off; that covers subnormals too.
  const float value = magnitude >= 0x7c00U ? std::bit_cast<float>(magnitude << 13U | 0x7f800000U)
                                           : std::bit_cast<float>(magnitude << 13U) * 0x1p112F;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) | (bits & 0x8000U) << 16U);
}

// Drops the low bits of a number, to nearest even.
std::uint32_t round_off(std::uint32_t bits, std::uint32_t dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >> dropped;
}

std::uint16_t narrow_to_f16(float value) {
  const float magnitude = std::abs(value);
  std::uint32_t bits = 0x7e00U;
  if (magnitude < 0x1p-14F) {
    bits = static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  } else if (!std::isnan(value)) {
    bits = std::min(round_off(std::bit_cast<std::uint32_t>(magnitude) - 0x38000000U, 13), 0x7c00U);
  }
  return static_cast<std::uint16_t>(bits | (std::signbit(value) ? 0x8000U : 0U));
}

std::uint16_t narrow_to_bf16(float value) {
  if (std::isnan(value)) return 0x7fc0U;
  return static_cast<std::uint16_t>(round_off(std::bit_cast<std::uint32_t>(value), 16));
}

// It has no infinity, and all ones is NaN.
double widen_e4m3(std::uint32_t bits) {
  if ((bits & 0x7fU) == 0x7fU) return std::numeric_limits<double>::quiet_NaN();
  return 256 * widen_f16((bits & 0x80U) << 8U | (bits & 0x7fU) << 7U);
}

std::uint8_t narrow_to_e4m3(float value) {
  const float magnitude = std::abs(value);
  if (!std::isfinite(value)) return 0x7fU;
  const std::uint32_t bits =
      magnitude < 0x1p-6F
          ? static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p9F))
          : std::min(round_off(std::bit_cast<std::uint32_t>(magnitude) - 0x3c000000U, 20), 0x7fU);
  return static_cast<std::uint8_t>(bits | (std::signbit(value) ? 0x80U : 0U));
}

inline double loaded(const std::byte* address, foveal_dtype dtype) {
  switch (dtype) {
    case FOVEAL_DTYPE_F32: return read_at<float>(address);
    case FOVEAL_DTYPE_F16: return widen_f16(read_at<std::uint16_t>(address));
    case FOVEAL_DTYPE_BF16:
      return std::bit_cast<float>(std::uint32_t{read_at<std::uint16_t>(address)} << 16U);
    case FOVEAL_DTYPE_I32: return read_at<std::int32_t>(address);
    case FOVEAL_DTYPE_BOOL: return read_at<std::uint8_t>(address) != 0 ? 1 : 0;
    case FOVEAL_DTYPE_I8: return read_at<std::int8_t>(address);
    // Far past every limit, it is clamped so that it can become an integer again.
    case FOVEAL_DTYPE_I64:
      return std::clamp(static_cast<double>(read_at<std::int64_t>(address)), -0x1p62, 0x1p62);
    case FOVEAL_DTYPE_F64: return read_at<double>(address);
    case FOVEAL_DTYPE_F8_E4M3: return widen_e4m3(read_at<std::uint8_t>(address));
    case FOVEAL_DTYPE_NONE: return 0;
    default: return read_at<std::uint8_t>(address);
  }
}

}  // namespace

bool is_known(foveal_dtype dtype) {
  return static_cast<std::size_t>(dtype) < facts.size() || find_format(dtype) != nullptr;
}

std::int64_t size_of(foveal_dtype dtype) {
  return has_blocks(dtype) ? 1 : facts.at(static_cast<std::size_t>(dtype)).size_bytes;
}

const char* name_of(foveal_dtype dtype) {
  return has_blocks(dtype) ? find_format(dtype)->name
                           : facts.at(static_cast<std::size_t>(dtype)).name;
}

double load_element(const std::byte* address, foveal_dtype dtype) { return loaded(address, dtype); }

double rounded(double value, foveal_dtype dtype) {
  std::array<std::byte, sizeof value> element{};
  store_element(element.data(), dtype, value);
  return loaded(element.data(), dtype);
}

void load_elements(const std::byte* first, std::int64_t step_bytes, foveal_dtype dtype,
                   std::span<double> values) {
  std::int64_t index = 0;
  for (double& value : values) value = loaded(first + index++ * step_bytes, dtype);
}

void store_element(std::byte* address, foveal_dtype dtype, double value) {
  switch (dtype) {
    case FOVEAL_DTYPE_F32: write_at(address, static_cast<float>(value)); break;
    case FOVEAL_DTYPE_F16: write_at(address, narrow_to_f16(static_cast<float>(value))); break;
    case FOVEAL_DTYPE_BF16: write_at(address, narrow_to_bf16(static_cast<float>(value))); break;
    case FOVEAL_DTYPE_I32: write_at(address, static_cast<std::int32_t>(value)); break;
    case FOVEAL_DTYPE_BOOL: write_at(address, static_cast<std::uint8_t>(value != 0)); break;
    case FOVEAL_DTYPE_I8: write_at(address, static_cast<std::int8_t>(value)); break;
    case FOVEAL_DTYPE_I64: write_at(address, static_cast<std::int64_t>(value)); break;
    case FOVEAL_DTYPE_F64: write_at(address, value); break;
    case FOVEAL_DTYPE_F8_E4M3: write_at(address, narrow_to_e4m3(static_cast<float>(value))); break;
    case FOVEAL_DTYPE_NONE: break;
    default: write_at(address, static_cast<std::uint8_t>(value));
  }
}

}  // namespace foveal::core
