#pragma once

#include "core/tensor.hpp"

namespace foveal::core {

// Whether two views have a byte in common. Views that interleave, as packed rows do,
// have not. The search is exact for slices and transposes; on contrived strides it gives up and
// says no.
bool overlap(const Tensor& a, const Tensor& b);

}  // namespace foveal::core
