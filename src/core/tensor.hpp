#pragma once

#include <foveal/foveal.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/buffer.hpp"
#include "core/dtype.hpp"
#include "core/tensor_name.hpp"

namespace foveal::core {

using Axes = std::array<std::int64_t, 4>;
enum Axis : std::uint8_t { sequence_axis, head_axis, token_axis, channel_axis };

enum class Access : std::uint8_t { read, write, update };

struct ByteRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

// A validated view. Whatever its rank was, it has all four axes here, and a stride of 0 on those
// that it lacks or has once.
struct Tensor {
  TensorName name;
  Access access = Access::read;
  std::shared_ptr<Buffer> buffer;
  std::byte* host = nullptr;
  std::int64_t offset_bytes = 0;
  foveal_dtype dtype = FOVEAL_DTYPE_NONE;
  Axes shape{};
  Axes strides{};               // In elements.
  bool works_in_place = false;  // An input and an output that both say so may be the same view.

  explicit operator bool() const { return dtype != FOVEAL_DTYPE_NONE; }
  [[nodiscard]] bool is_empty() const {
    return shape[0] == 0 || shape[1] == 0 || shape[2] == 0 || shape[3] == 0;
  }
  [[nodiscard]] std::int64_t stride_bytes(Axis axis) const {
    return strides[axis] * size_of(dtype);
  }
  // Those that a row stands for. Only for blocks is that not its last axis.
  [[nodiscard]] std::int64_t channels() const;
  // From the start of its memory.
  [[nodiscard]] ByteRange span() const;
  // Whether every row is a whole number of aligned chunks of eight adjacent channels. For blocks,
  // whether every row starts on a word.
  [[nodiscard]] bool is_vectorized() const;

  // The part from `begin` up to `end` along one axis. An absent tensor stays absent.
  [[nodiscard]] Tensor narrowed(Axis axis, std::int64_t begin, std::int64_t end) const;

  [[nodiscard]] std::byte* host_address(const Axes& index) const;
  [[nodiscard]] double host_element(const Axes& index) const {
    return load_element(host_address(index), dtype);
  }
  [[nodiscard]] std::int64_t host_integer(const Axes& index) const {
    return static_cast<std::int64_t>(host_element(index));
  }
};

Axes dense_strides(const Axes& shape);

// Calls `visit` with the index of the first element of each row.
template <class Visit>
void for_each_row(const Axes& shape, Visit visit) {
  for (std::int64_t sequence = 0; sequence < shape[sequence_axis]; ++sequence) {
    for (std::int64_t head = 0; head < shape[head_axis]; ++head) {
      for (std::int64_t token = 0; token < shape[token_axis]; ++token) {
        visit(Axes{sequence, head, token, 0});
      }
    }
  }
}

// Between two tensors in host memory, of the same dtype, over the destination's shape.
void copy_elements(const Tensor& source, const Tensor& destination);

}  // namespace foveal::core
