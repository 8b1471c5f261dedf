// One call from start to finish, on tensors in host memory or in buffers.
#pragma once

#include "core/backend.hpp"

namespace foveal::runtime {

void run(core::Device& device, core::Operation call);

// Of the call as `run` would make it.
core::Explanation explain(core::Device& device, core::Operation call, core::Detail detail);

}  // namespace foveal::runtime
