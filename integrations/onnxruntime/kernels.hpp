#pragma once

#include "operator.hpp"

namespace foveal::ort {

// The kernels of the three operators. `device` has to outlast the registry.
Owned<OrtKernelRegistry> make_kernel_registry(SharedDevice& device);

// Null for a node of any other operator.
const Operator* operator_of(const OrtNode* node);

}  // namespace foveal::ort
