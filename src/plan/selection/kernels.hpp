// The kernels of `score` and `top_k`.
#pragma once

#include "plan/plan.hpp"

namespace foveal::plan {

// With more queries a sequence goes to the kernel for many rows.
inline constexpr std::int64_t few_scored_tokens = 3;

void add_scoring_kernels(const core::Select& signature, Choice& choice);

Kernel top_k_kernel(const Capabilities& capabilities);

}  // namespace foveal::plan
