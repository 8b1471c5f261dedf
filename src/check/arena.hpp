#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <foveal/foveal.hpp>
#include <functional>
#include <vector>

#include "core/operation.hpp"

namespace foveal::check {

// A tensor's own axes, first to last, then zeros.
using Index = core::Axes;
using Values = std::function<double(const Index&)>;

// How a tensor lies in memory.
struct Layout {
  std::array<std::uint32_t, 4> axis_order{0, 1, 2, 3};  // Outermost first.
  std::int64_t row_gap = 0;                             // Elements after the innermost axis.
  std::int64_t misalignment = 0;                        // In elements.
  std::int64_t element_step = 1;
  bool reverses_tokens = false;
};

inline constexpr Layout token_major{.axis_order = {0, 2, 1, 3}};
inline constexpr Layout transposed{.axis_order = {0, 1, 3, 2}};

// One device buffer and its mirror on the host. Every byte that a case has not set is 0xff, which
// is NaN in all float formats, so reading outside a tensor spoils the result, and writing there
// shows.
class Arena {
 public:
  explicit Arena(const Device& device);

  void clear() { bytes_.clear(); }
  // Returns the offset.
  std::uint64_t reserve(std::uint64_t size_bytes);
  Tensor place(foveal_dtype dtype, const Shape& shape, const Layout& layout = {});
  void fill(const Tensor& tensor, const Values& values);
  [[nodiscard]] double at(const Tensor& tensor, const Index& index);
  // The tensor's elements as stored, in row-major order.
  [[nodiscard]] std::vector<std::byte> bits_of(const Tensor& tensor);

  // The operation with the mirror as its memory, valid until something is placed.
  [[nodiscard]] core::Operation mirrored(const foveal_operation* operation);
  [[nodiscard]] const Buffer& buffer() const { return buffer_; }
  [[nodiscard]] std::vector<std::byte>& bytes() { return bytes_; }
  void upload() const { buffer_.write(bytes_.data(), bytes_.size()); }
  void download() { buffer_.read(bytes_.data(), bytes_.size()); }

 private:
  core::Tensor mirrored(const Tensor& tensor);

  Buffer buffer_;
  std::vector<std::byte> bytes_;
};

// A part of a tensor along one axis.
Tensor narrow(Tensor tensor, std::uint32_t axis, std::int64_t begin, std::int64_t end);

}  // namespace foveal::check
