// The call that a workload stands for.
#pragma once

#include "core/attend.hpp"
#include "workloads/workloads.hpp"

namespace foveal::cli {

// With dense tensors that have no memory, and without its layout.
Attend signature_of(const Workload& workload);

// Validates it before memory is taken.
void require_runnable(const Workload& workload, const Device& device);

// Whatever way the call takes to say so.
core::Window window_of(const Workload& workload);

core::Attend validated(Attend attend);

}  // namespace foveal::cli
