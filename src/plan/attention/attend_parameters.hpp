#pragma once

#include "plan/pass_builder.hpp"

namespace foveal::plan {

// What the call itself tells each of its kernels, whatever their part in it.
PassBuilder<AttendParameters> parameters_of(const core::Attend& call);

}  // namespace foveal::plan
