// The forms of tensor that ONNX's operators have in common.
#pragma once

#include <string>

#include "core/arguments.hpp"

namespace foveal::layers {

// All heads side by side on the last axis.
inline constexpr core::Form hidden_form{3,
                                        {core::sequence_axis, core::token_axis, core::channel_axis},
                                        "[batch, length, heads * head_dim]"};

// The head size of such a tensor. `what` says where the number of heads comes from.
std::int64_t head_dim_of(const core::Tensor& hidden, std::int64_t heads, const char* what);

// Its heads on an axis of their own.
core::Tensor split_heads(const core::Tensor& hidden, std::int64_t heads);

// Both or neither.
void check_pair(const core::Tensor& first, const core::Tensor& second);

// If both are given.
void check_same_dtype(const core::Tensor& first, const core::Tensor& second);

// Like core::describe_faults, for a layer that derives all its lengths from one tensor.
std::string describe_onnx_faults(std::uint32_t faults, const core::Tensor& lengths);

}  // namespace foveal::layers
