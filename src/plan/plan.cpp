#include "plan/plan.hpp"

#include <algorithm>
#include <set>

#include "plan/append.hpp"
#include "plan/attend.hpp"
#include "plan/merge.hpp"
#include "plan/pool.hpp"
#include "plan/recount.hpp"
#include "plan/select.hpp"
#include "plan/slices.hpp"

namespace foveal::plan {
namespace {

// Two passes write the same bytes only if another has read them in between.
void place_barriers(std::vector<Pass>& passes) {
  std::set<std::pair<std::string, core::Access>> unfinished;
  for (Pass& pass : passes) {
    pass.needs_barrier = std::ranges::any_of(pass.tensors, [&](const TensorUse& use) {
      const core::Access access = use.tensor.access;
      const auto opposite = access == core::Access::read ? core::Access::write : core::Access::read;
      return access != core::Access::update && unfinished.contains({use.tensor.name, opposite});
    });
    if (pass.needs_barrier) unfinished.clear();
    for (const TensorUse& use : pass.tensors)
      unfinished.emplace(use.tensor.name, use.tensor.access);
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
  std::vector<Pass> passes =
      std::visit([&](const auto& typed) { return schedule_for(choice, typed, scratch); }, call);
  place_barriers(passes);
  SliceCutter cutter(choice.capabilities.slice_seconds);
  for (Pass& pass : passes) pass.starts_slice = cutter.cuts_before(pass.seconds);
  return passes;
}

std::vector<const Kernel*> kernels_for(const Choice& choice, const core::Operation& signature,
                                       core::Coverage coverage) {
  const bool needs_all = coverage == core::Coverage::all_smaller_shapes;
  const std::vector<Pass> passes =
      needs_all ? std::vector<Pass>{} : schedule(choice, signature, {});
  std::vector<const Kernel*> kernels;
  for (const Kernel& kernel : choice.kernels) {
    if (needs_all || std::ranges::find(passes, kernel.role, &Pass::role) != passes.end())
      kernels.push_back(&kernel);
  }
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
