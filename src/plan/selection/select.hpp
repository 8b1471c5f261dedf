#pragma once

#include "plan/plan.hpp"

namespace foveal::plan {

Choice choose_for(const core::Select& signature, const Capabilities& capabilities);
std::vector<Pass> schedule_for(const Choice& choice, const core::Select& call,
                               const core::Scratch& scratch);

}  // namespace foveal::plan
