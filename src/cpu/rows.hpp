// Rows and numbers of tensors, to and from a thread's own memory.
#pragma once

#include <cstring>
#include <span>

#include "core/tensor.hpp"
#include "cpu/workspace.hpp"

namespace foveal::cpu {

constexpr std::size_t to_size(std::int64_t count) { return static_cast<std::size_t>(count); }
constexpr std::int64_t to_signed(std::size_t count) { return static_cast<std::int64_t>(count); }

using core::read_at;
using core::write_at;

inline std::int32_t number_at(const core::Tensor& numbers, const core::Axes& index) {
  return read_at<std::int32_t>(numbers.host_address(index));
}

inline float float_at(const core::Tensor& values, const core::Axes& index) {
  return static_cast<float>(values.host_element(index));
}

inline RowFormat format_of(const core::Tensor& rows) {
  return {rows.dtype, to_size(rows.channels()), rows.stride_bytes(core::channel_axis)};
}

inline std::span<float> load_row(const Simd& simd, const core::Tensor& rows,
                                 const core::Axes& index, float* row) {
  const RowFormat format = format_of(rows);
  simd.widen(rows.host_address(index), format, row);
  return {row, format.channels};
}

inline void store_row(const Simd& simd, const float* row, const core::Tensor& rows,
                      const core::Axes& index) {
  simd.narrow(row, format_of(rows), rows.host_address(index));
}

inline constexpr FloatRow zero_row{};

}  // namespace foveal::cpu
