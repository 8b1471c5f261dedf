#include "check/arena.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/error.hpp"

namespace foveal::check {
namespace {

constexpr std::uint64_t capacity_bytes = std::uint64_t{96} << 20U;
constexpr std::uint64_t guard_bytes = 256;

}  // namespace

Arena::Arena(const Device& device) : buffer_(device.create_buffer(capacity_bytes)) {}

std::uint64_t Arena::reserve(std::uint64_t size_bytes) {
  const std::uint64_t offset = std::max<std::uint64_t>(bytes_.size(), guard_bytes);
  const std::uint64_t end = offset + core::round_up(size_bytes, guard_bytes) + guard_bytes;
  core::require(end <= capacity_bytes, "the case needs more than the {} bytes it may have",
                capacity_bytes);
  bytes_.resize(end, std::byte{0xff});
  return offset;
}

Tensor Arena::place(foveal_dtype dtype, const Shape& shape, const Layout& layout) {
  Tensor tensor = buffer_.tensor(dtype, shape);
  tensor.flags = FOVEAL_TENSOR_EXACT_STRIDES;
  std::int64_t stride = layout.element_step;
  std::int64_t gap = layout.row_gap;
  for (const std::uint32_t axis : layout.axis_order | std::views::reverse) {
    if (axis >= tensor.rank) continue;
    tensor.strides[axis] = stride;
    stride = stride * shape[axis] + std::exchange(gap, 0);
  }
  const std::int64_t size = core::size_of(dtype);
  std::int64_t start = layout.misalignment;
  const std::uint64_t offset = reserve(static_cast<std::uint64_t>((start + stride) * size));
  if (layout.reverses_tokens && tensor.rank > core::token_axis && stride != 0) {
    start +=
        std::max<std::int64_t>(shape[core::token_axis] - 1, 0) * tensor.strides[core::token_axis];
    tensor.strides[core::token_axis] *= -1;
  }
  tensor.offset_bytes = offset + static_cast<std::uint64_t>(start * size);
  return tensor;
}

core::Tensor Arena::mirrored(const Tensor& tensor) {
  core::Tensor view{.host = bytes_.data(),
                    .offset_bytes = static_cast<std::int64_t>(tensor.offset_bytes),
                    .dtype = tensor.dtype,
                    .shape = {1, 1, 1, 1}};
  std::copy_n(std::begin(tensor.shape), tensor.rank, view.shape.begin());
  std::copy_n(std::begin(tensor.strides), tensor.rank, view.strides.begin());
  return view;
}

core::Operation Arena::mirrored(const foveal_operation* operation) {
  core::Operation validated = core::validate(operation);
  for (core::Tensor* tensor : core::tensors_of(validated)) {
    if (*tensor) tensor->host = bytes_.data();
  }
  return validated;
}

void Arena::fill(const Tensor& tensor, const Values& values) {
  const core::Tensor view = mirrored(tensor);
  core::for_each_row(view.shape, [&](Index index) {
    for (; index.back() < view.shape.back(); ++index.back()) {
      core::store_element(view.host_address(index), view.dtype, values(index));
    }
  });
}

double Arena::at(const Tensor& tensor, const Index& index) {
  return mirrored(tensor).host_element(index);
}

std::vector<std::byte> Arena::bits_of(const Tensor& tensor) {
  const core::Tensor view = mirrored(tensor);
  core::Tensor dense{
      .dtype = view.dtype, .shape = view.shape, .strides = core::dense_strides(view.shape)};
  std::vector<std::byte> bits(static_cast<std::size_t>(dense.span().end));
  dense.host = bits.data();
  core::copy_elements(view, dense);
  return bits;
}

Tensor narrow(Tensor tensor, std::uint32_t axis, std::int64_t begin, std::int64_t end) {
  tensor.offset_bytes +=
      static_cast<std::uint64_t>(begin * tensor.strides[axis] * core::size_of(tensor.dtype));
  tensor.shape[axis] = end - begin;
  return tensor;
}

}  // namespace foveal::check
