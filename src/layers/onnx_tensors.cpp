#include "layers/onnx_tensors.hpp"

#include "core/error.hpp"
#include "core/faults.hpp"
#include "core/limits.hpp"

namespace foveal::layers {

using core::channel_axis;
using core::head_axis;

std::int64_t head_dim_of(const core::Tensor& hidden, std::int64_t heads, const char* what) {
  const std::int64_t channels = hidden.shape[channel_axis];
  core::require(channels % heads == 0, "{} has {} channels, which is no multiple of {} = {}",
                hidden.name, channels, what, heads);
  core::check_range(core::format("the head size of {}", hidden.name).c_str(), channels / heads, 1,
                    core::max_head_dim);
  return channels / heads;
}

core::Tensor split_heads(const core::Tensor& hidden, std::int64_t heads) {
  core::Tensor rows = hidden;
  rows.shape[head_axis] = heads;
  rows.shape[channel_axis] /= heads;
  rows.strides[head_axis] = heads > 1 ? rows.shape[channel_axis] * rows.strides[channel_axis] : 0;
  return rows;
}

void check_pair(const core::Tensor& first, const core::Tensor& second) {
  core::require(static_cast<bool>(first) == static_cast<bool>(second),
                "{} and {} go together, but only one is given", first.name, second.name);
}

void check_same_dtype(const core::Tensor& first, const core::Tensor& second) {
  core::require(!first || !second || first.dtype == second.dtype,
                "{} is {} and {} is {}, but they must have one dtype", first.name,
                core::name_of(first.dtype), second.name, core::name_of(second.dtype));
}

std::string describe_onnx_faults(std::uint32_t faults, const core::Tensor& lengths) {
  constexpr std::uint32_t of_lengths = FOVEAL_FAULT_KV_LENGTH | FOVEAL_FAULT_Q_LENGTH;
  if ((faults & of_lengths) == 0) return core::describe_faults(faults);
  return core::format("{} holds a length that does not fit the new tokens or the keys",
                      lengths.name);
}

}  // namespace foveal::layers
