// What `foveal plan` shows of a block layout in host memory.
#pragma once

#include <cstdint>
#include <string>

#include "core/attend.hpp"

namespace foveal::cli {

// Listed blocks as a share of those that dense attention would visit: the causal ones, or all.
// Over the layouts from `first` up to `end`.
double density_of(const core::Attend& call, std::int64_t first, std::int64_t end);

// An SVG file, with a panel for each of the first layouts.
std::string picture_of(const core::Attend& call);

}  // namespace foveal::cli
