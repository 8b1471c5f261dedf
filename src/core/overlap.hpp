#pragma once

#include "core/tensor.hpp"

namespace foveal::core {

// Whether two views have a byte in common. Views that interleave, as packed rows do,
// have not. The search is exact for slices and transposes; on contrived strides it gives up and
// says no.
bool overlap(const Tensor& a, const Tensor& b);

// Never true of tensors without memory.
bool is_same_view(const Tensor& a, const Tensor& b);

// Whether writing `output` harms `other`: they overlap, and do not work in place.
bool spoils(const Tensor& output, const Tensor& other);

}  // namespace foveal::core
