// MultiHeadAttention's key_padding_mask, which adds a finite number to the scores of padding.
#pragma once

#include <vector>

#include "core/tensor.hpp"

namespace foveal::layers {

// The sum of that and `bias`, as a mask that views `memory`. `scores` is the shape that it has to
// broadcast to.
core::Tensor with_padding(const core::Tensor& bias, const foveal_tensor& key_padding_mask,
                          const core::Axes& scores, float filter_value, std::vector<float>& memory);

}  // namespace foveal::layers
