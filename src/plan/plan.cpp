#include "plan/plan.hpp"

#include <algorithm>

#include "core/overlap.hpp"
#include "core/scratch_stand_in.hpp"
#include "plan/attention/attend.hpp"
#include "plan/attention/masks.hpp"
#include "plan/attention/merge.hpp"
#include "plan/cache/append.hpp"
#include "plan/cache/copy_rows.hpp"
#include "plan/cache/find_centers.hpp"
#include "plan/cache/recount.hpp"
#include "plan/selection/pool.hpp"
#include "plan/selection/select.hpp"
#include "plan/slices.hpp"

namespace foveal::plan {
namespace {

bool is_same_use(const core::Tensor& a, const core::Tensor& b) {
  return a.access == b.access && core::is_same_view(a, b);
}

// Passes that write one view have each their own part of it, unless another has read it in between.
bool is_hazard(const core::Tensor& earlier, const core::Tensor& later) {
  const bool both_read = earlier.access == core::Access::read && later.access == core::Access::read;
  return !both_read && !is_same_use(earlier, later) && core::overlap(earlier, later);
}

// By the bytes that they reach, as different tensors take turns in the scratch.
void place_barriers(std::vector<Pass>& passes) {
  std::vector<const core::Tensor*> unfinished;
  const auto is_related = [&](const TensorUse& use, auto relation) {
    return std::ranges::any_of(
        unfinished, [&](const core::Tensor* earlier) { return relation(*earlier, use.tensor); });
  };
  for (Pass& pass : passes) {
    pass.needs_barrier = std::ranges::any_of(
        pass.tensors, [&](const TensorUse& use) { return is_related(use, is_hazard); });
    if (pass.needs_barrier) unfinished.clear();
    for (const TensorUse& use : pass.tensors) {
      if (use.tensor.buffer && !is_related(use, is_same_use)) unfinished.push_back(&use.tensor);
    }
  }
}

core::Explanation::Step step_of(const Kernel& kernel, const Pass& pass) {
  const Constants& constants = kernel.pipeline.constants;
  core::Explanation::Step step{.kernel = kernel.name, .reason = kernel.reason};
  step.figures = {{"workgroup_threads", constants.workgroup_threads},
                  {"shared_bytes", constants.shared_bytes()},
                  {"tile_rows", constants.tile_rows},
                  {"tile_keys", constants.tile_keys},
                  {"channel_slices", constants.channel_slices},
                  {"key_splits", pass.key_splits}};
  std::erase_if(step.figures, [](const auto& figure) { return figure.second == 0; });
  return step;
}

}  // namespace

const Kernel* Choice::find(Role role) const {
  const auto found = std::ranges::find(kernels, role, &Kernel::role);
  return found != kernels.end() ? &*found : nullptr;
}

Choice choose(const core::Operation& signature, const Capabilities& capabilities) {
  return std::visit([&](const auto& typed) { return choose_for(typed, capabilities); }, signature);
}

Choice choose(const core::Operation& signature, const Capabilities& capabilities,
              const std::vector<TunedRow>& tuned) {
  const auto* attend = std::get_if<core::Attend>(&signature);
  return attend != nullptr ? choose_for(*attend, capabilities, tuned)
                           : choose(signature, capabilities);
}

std::vector<Pass> schedule(const Choice& choice, const core::Operation& call,
                           const core::Scratch& scratch) {
  core::Scratch placed = scratch;
  if (!placed.buffer) placed.buffer = std::make_shared<core::ScratchStandIn>();
  std::vector<Pass> passes =
      std::visit([&](const auto& typed) { return schedule_for(choice, typed, placed); }, call);
  place_barriers(passes);
  SliceCutter cutter(choice.capabilities.slice_seconds);
  for (Pass& pass : passes) pass.starts_slice = cutter.cuts_before(pass.seconds);
  return passes;
}

std::vector<const Kernel*> kernels_in(const Choice& choice, const std::vector<Pass>& passes) {
  std::vector<const Kernel*> kernels;
  for (const Kernel& kernel : choice.kernels) {
    if (std::ranges::find(passes, kernel.role, &Pass::role) != passes.end())
      kernels.push_back(&kernel);
  }
  return kernels;
}

std::vector<const Kernel*> kernels_for(const Choice& choice, const core::Operation& signature,
                                       core::Coverage coverage) {
  if (coverage == core::Coverage::this_shape)
    return kernels_in(choice, schedule(choice, signature, {}));
  std::vector<const Kernel*> kernels(choice.kernels.size());
  std::ranges::transform(choice.kernels, kernels.begin(), [](const Kernel& each) { return &each; });
  return kernels;
}

core::Explanation explain(const Choice& choice, const std::vector<Pass>& passes) {
  core::Explanation explanation{.passed_over = choice.passed_over,
                                .scratch_bytes = choice.scratch_bytes};
  for (const Pass& pass : passes) {
    const Kernel& kernel = *choice.find(pass.role);
    auto step = std::ranges::find(explanation.steps, kernel.name, &core::Explanation::Step::kernel);
    if (step == explanation.steps.end())
      step = explanation.steps.insert(step, step_of(kernel, pass));
    step->dispatches += 1;
    step->workgroups += std::uint64_t{pass.grid[0]} * pass.grid[1] * pass.grid[2];
  }
  return explanation;
}

}  // namespace foveal::plan
