#pragma once

#include "plan/plan.hpp"

namespace foveal::plan {

Choice choose_for(const core::Recount& signature, const Capabilities& capabilities);
std::vector<Pass> schedule_for(const Choice& choice, const core::Recount& call,
                               const core::Scratch& scratch);

}  // namespace foveal::plan
