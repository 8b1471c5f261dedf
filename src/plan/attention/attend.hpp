#pragma once

#include "plan/kernels/tuned_rows.hpp"

namespace foveal::plan {

Choice choose_for(const core::Attend& signature, const Capabilities& capabilities,
                  std::span<const TunedRow> tuned = {});
std::vector<Pass> schedule_for(const Choice& choice, const core::Attend& given,
                               const core::Scratch& scratch);

}  // namespace foveal::plan
