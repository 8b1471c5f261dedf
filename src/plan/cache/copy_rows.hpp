#pragma once

#include "plan/plan.hpp"

namespace foveal::plan {

Choice choose_for(const core::CopyRows& signature, const Capabilities& capabilities);
std::vector<Pass> schedule_for(const Choice& choice, const core::CopyRows& call,
                               const core::Scratch& scratch);

}  // namespace foveal::plan
