#include "core/tensor.hpp"

#include <algorithm>
#include <cstring>

#include "core/formats.hpp"

namespace foveal::core {

std::int64_t Tensor::channels() const {
  return has_blocks(dtype) ? cache_format(dtype).channels(shape[channel_axis])
                           : shape[channel_axis];
}

ByteRange Tensor::span() const {
  if (is_empty()) return {};
  ByteRange range{offset_bytes, offset_bytes + size_of(dtype)};
  for (const Axis axis : {sequence_axis, head_axis, token_axis, channel_axis}) {
    const std::int64_t reach = (shape[axis] - 1) * stride_bytes(axis);
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

bool Tensor::is_vectorized() const {
  if (channels() % 8 != 0) return false;
  if (is_empty()) return true;
  // Only a row of bytes can be an odd number of half vectors long.
  std::int64_t alignment = shape[channel_axis] * size_of(dtype) % 16 == 0 ? 16 : 8;
  if (has_blocks(dtype)) alignment = 4;
  const auto is_aligned = [&](Axis axis) { return stride_bytes(axis) % alignment == 0; };
  return strides[channel_axis] == 1 && offset_bytes % alignment == 0 && is_aligned(sequence_axis) &&
         is_aligned(head_axis) && is_aligned(token_axis);
}

Tensor Tensor::narrowed(Axis axis, std::int64_t begin, std::int64_t end) const {
  Tensor part = *this;
  if (!part) return part;
  if (begin < end) part.offset_bytes += begin * stride_bytes(axis);
  part.shape[axis] = end - begin;
  if (part.shape[axis] <= 1) part.strides[axis] = 0;
  return part;
}

std::byte* Tensor::host_address(const Axes& index) const {
  std::int64_t element = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) element += index[axis] * strides[axis];
  return host + offset_bytes + element * size_of(dtype);
}

Axes dense_strides(const Axes& shape) {
  Axes strides{};
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = shape[axis] > 1 ? stride : 0;
    stride *= shape[axis];
  }
  return strides;
}

void copy_elements(const Tensor& source, const Tensor& destination) {
  if (destination.is_empty()) return;
  if (source.strides == destination.strides && source.strides == dense_strides(destination.shape)) {
    const auto [begin, end] = destination.span();
    std::memcpy(destination.host_address({}), source.host_address({}),
                static_cast<std::size_t>(end - begin));
    return;
  }
  const std::int64_t channels = destination.shape[channel_axis];
  const bool whole_rows =
      source.strides[channel_axis] == 1 && destination.strides[channel_axis] == 1;
  const std::int64_t run = whole_rows ? channels : 1;
  const auto run_bytes = static_cast<std::size_t>(run * size_of(source.dtype));
  const std::int64_t source_step = source.stride_bytes(channel_axis);
  const std::int64_t destination_step = destination.stride_bytes(channel_axis);
  for_each_row(destination.shape, [&](const Axes& row) {
    const std::byte* from = source.host_address(row);
    std::byte* to = destination.host_address(row);
    for (std::int64_t channel = 0; channel < channels; channel += run) {
      std::memcpy(to + channel * destination_step, from + channel * source_step, run_bytes);
    }
  });
}

}  // namespace foveal::core
