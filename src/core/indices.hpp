// The index lists of `attend`.
#pragma once

#include "core/attend.hpp"

namespace foveal::core {

// For a call whose other tensors have been read. Checks all that the host can see.
Tensor read_indices(const foveal_attend& given, const Attend& attend);

}  // namespace foveal::core
