// Runs a large attention on host memory a few heads at a time, so that the host copies the rows of
// one part while the device works on another.
#pragma once

#include <cstdint>

#include "core/attend.hpp"
#include "core/backend.hpp"

namespace foveal::runtime {

// A divisor of the KV heads, so that all parts have one plan. It is 1 for a call that stays whole.
std::int64_t parts_for(const core::Attend& call);

// For a call that cannot fault. No output is written until every part has been submitted, so an
// output may overlap an input, and only the loss of the device leaves one half written.
void run_in_parts(core::Device& device, core::Attend call, std::int64_t parts);

}  // namespace foveal::runtime
