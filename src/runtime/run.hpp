// One call from start to finish, on tensors in host memory or in buffers.
#pragma once

#include "core/backend.hpp"
#include "runtime/call.hpp"

namespace foveal::runtime {

// Both change the call's tensors.
void run(core::Device& device, Call& call);
// Of the call as `run` would make it.
core::Explanation explain(core::Device& device, Call& call, core::Detail detail);

void run(core::Device& device, core::Operation operation);

}  // namespace foveal::runtime
