#include "layers/onnx_padding.hpp"

#include <algorithm>

#include "core/arguments.hpp"
#include "core/error.hpp"

namespace foveal::layers {
namespace {

core::Tensor read_padding(const foveal_tensor& given, const core::Axes& scores) {
  constexpr const char* forms = "[batch], [batch, total length] or [batch, length, total length]";
  core::Form form{3, core::forms::index_keys.axes, forms};
  if (given.rank == 1) form = {1, {core::sequence_axis}, forms};
  if (given.rank == 2) form = {2, {core::sequence_axis, core::channel_axis}, forms};
  core::Argument padding("key_padding_mask", given, form);
  padding.of_i32().of_shape(scores);
  return given.rank == 1 ? padding.with_values_in(0, scores[core::channel_axis]) : padding;
}

}  // namespace

core::Tensor with_padding(const core::Tensor& bias, const foveal_tensor& key_padding_mask,
                          const core::Axes& scores, float filter_value,
                          std::vector<float>& memory) {
  const core::Tensor padding = read_padding(key_padding_mask, scores);
  if (std::ranges::count(scores, 0) != 0) return bias;
  core::require(padding.host != nullptr && (!bias || bias.host != nullptr),
                "key_padding_mask has to be in host memory, and attention_bias with it");
  core::Tensor sum{.name = padding.name, .dtype = FOVEAL_DTYPE_F32, .shape = scores};
  for (const core::Axis axis : {core::head_axis, core::token_axis})
    sum.shape[axis] = std::max(padding.shape[axis], bias.shape[axis]);
  sum.strides = core::dense_strides(sum.shape);
  memory.reserve(static_cast<std::size_t>(sum.span().end) / sizeof(float));

  std::vector<double> added(static_cast<std::size_t>(scores[core::channel_axis]));
  core::for_each_row(sum.shape, [&](const core::Axes& row) {
    if (bias)
      core::load_elements(bias.host_address(row), bias.stride_bytes(core::channel_axis), bias.dtype,
                          added);
    const std::byte* numbers = padding.host_address(row);
    for (std::int64_t key = 0; key < std::ssize(added); ++key) {
      const auto number =
          core::read_at<std::int32_t>(numbers + key * padding.stride_bytes(core::channel_axis));
      const bool is_real = number > (key_padding_mask.rank == 1 ? key : 0);
      memory.push_back(static_cast<float>(added[static_cast<std::size_t>(key)]) +
                       (is_real ? 0 : filter_value));
    }
  });
  sum.host = reinterpret_cast<std::byte*>(memory.data());
  return sum;
}

}  // namespace foveal::layers
