#include "plan/plan.hpp"

#include <algorithm>
#include <set>

#include "plan/append.hpp"
#include "plan/attend.hpp"
#include "plan/merge.hpp"
#include "plan/recount.hpp"
#include "plan/slices.hpp"

namespace foveal::plan {
namespace {

// Passes never write the same bytes twice, nor what an earlier one read, so only reads can
// conflict.
void place_barriers(std::vector<Pass>& passes) {
  std::set<std::string> unfinished;
  for (Pass& pass : passes) {
    pass.needs_barrier = std::ranges::any_of(pass.tensors, [&](const TensorUse& use) {
      return use.tensor.access == core::Access::read && unfinished.contains(use.tensor.name);
    });
    if (pass.needs_barrier) unfinished.clear();
    for (const TensorUse& use : pass.tensors) {
      if (use.tensor.access == core::Access::write) unfinished.insert(use.tensor.name);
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

std::vector<Pass> schedule(const Choice& choice, const core::Operation& call,
                           const core::Scratch& scratch) {
  std::vector<Pass> passes =
      std::visit([&](const auto& typed) { return schedule_for(choice, typed, scratch); }, call);
  place_barriers(passes);
  SliceCutter cutter(choice.capabilities.slice_seconds);
  for (Pass& pass : passes) pass.starts_slice = cutter.cuts_before(pass.seconds);
  return passes;
}

core::Explanation explain(const Choice& choice, const std::vector<Pass>& passes) {
  core::Explanation explanation{.passed_over = choice.passed_over,
                                .scratch_bytes = choice.scratch_bytes};
  for (const Pass& pass : passes) {
    const Kernel& kernel = *choice.find(pass.role);
    if (explanation.steps.empty() || explanation.steps.back().kernel != kernel.name) {
      explanation.steps.push_back(step_of(kernel, pass));
    }
    explanation.steps.back().dispatches += 1;
    explanation.steps.back().workgroups +=
        std::uint64_t{pass.grid[0]} * pass.grid[1] * pass.grid[2];
  }
  return explanation;
}

}  // namespace foveal::plan
