#include "files/array.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::files {
namespace {

static_assert(std::endian::native == std::endian::little);

// NumPy has no bf16, and saves that of ml_dtypes as two opaque bytes.
constexpr auto stored_types = std::to_array<StoredType>({
    {"f4", "F32", 4, FOVEAL_DTYPE_F32},
    {"f2", "F16", 2, FOVEAL_DTYPE_F16},
    {"V2", "BF16", 2, FOVEAL_DTYPE_BF16},
    {"i4", "I32", 4, FOVEAL_DTYPE_I32},
    {"b1", "BOOL", 1, FOVEAL_DTYPE_BOOL},
    {"f8", "F64", 8, FOVEAL_DTYPE_F32},
    {"i8", "I64", 8, FOVEAL_DTYPE_I32},
});

float narrow(double value, Array& array) {
  constexpr double largest = std::numeric_limits<float>::max();
  if (!std::isfinite(value) || std::abs(value) <= largest) return static_cast<float>(value);
  core::require(value < 0, "it holds {}, which f32 cannot", value);
  array.had_values_below_f32 = true;
  return -std::numeric_limits<float>::infinity();
}

std::int32_t narrow(std::int64_t value, Array& /*array*/) {
  core::require(std::in_range<std::int32_t>(value), "it holds {}, which i32 cannot", value);
  return static_cast<std::int32_t>(value);
}

template <class Wide>
void narrow_in_place(Array& array) {
  std::vector<std::byte>& bytes = array.bytes;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Wide)) {
    Wide wide{};
    std::memcpy(&wide, &bytes[at], sizeof wide);
    const auto narrowed = narrow(wide, array);
    std::memcpy(&bytes[at / 2], &narrowed, sizeof narrowed);
  }
  bytes.resize(bytes.size() / 2);
}

}  // namespace

Array Array::zeros(foveal_dtype dtype, const Shape& shape) {
  return {dtype, shape, false, std::vector<std::byte>(stored_bytes(stored_type_of(dtype), shape))};
}

Tensor Array::view() const {
  Tensor result = tensor(dtype, shape);
  result.host = bytes.data();
  std::int64_t stride = 1;
  for (std::size_t step = 0; step < shape.size(); ++step) {
    const std::size_t axis = is_fortran_order ? step : shape.size() - 1 - step;
    result.strides[axis] = stride;
    stride *= shape[axis];
  }
  return result;
}

const StoredType* find_stored_type(std::string_view StoredType::* field, std::string_view name) {
  const auto found = std::ranges::find(stored_types, name, field);
  return found != stored_types.end() ? found : nullptr;
}

const StoredType& stored_type_of(foveal_dtype dtype) {
  return *std::ranges::find(stored_types, dtype, &StoredType::dtype);
}

std::uint64_t stored_bytes(const StoredType& type, const Shape& shape) {
  auto bytes = static_cast<std::int64_t>(type.size_bytes);
  for (const std::int64_t size : shape) {
    core::require(size >= 0 && bytes <= core::max_span_bytes / std::max<std::int64_t>(size, 1),
                  "the shape [{}] is negative or too large", core::join(shape, ", "));
    bytes *= std::max<std::int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) != 0 ? 0 : static_cast<std::uint64_t>(bytes);
}

Array decode(const StoredType& type, Shape shape, std::vector<std::byte> bytes) {
  core::require(shape.size() <= FOVEAL_MAX_RANK, "it has {} axes, and the limit is {}",
                shape.size(), FOVEAL_MAX_RANK);
  Array array{type.dtype, std::move(shape), false, std::move(bytes)};
  if (type.size_bytes == 8 && type.dtype == FOVEAL_DTYPE_F32) narrow_in_place<double>(array);
  if (type.size_bytes == 8 && type.dtype == FOVEAL_DTYPE_I32) narrow_in_place<std::int64_t>(array);
  return array;
}

}  // namespace foveal::files
