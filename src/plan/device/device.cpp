#include "plan/device/device.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace foveal::plan {

std::unique_ptr<core::Prepared> Device::prepare(const core::Operation& signature,
                                                core::Coverage coverage) {
  Choice choice = choose(signature);
  const bool is_tuned = std::ranges::any_of(choice.kernels, &Kernel::is_tuned);
  try {
    return compile(std::move(choice), signature, coverage);
  } catch (const core::Error& error) {
    // A tuning outlasts the driver that it was made with.
    if (!is_tuned || error.status() != FOVEAL_ERROR_INTERNAL) throw;
    core::fail(error.status(), "{}; `foveal tune` chose that kernel, so run it again",
               error.what());
  }
}

core::Explanation Device::explain(const core::Operation& call, core::Detail detail) {
  const Choice choice = choose(call);
  if (detail != core::Detail::compiled) return plan::explain(choice, schedule(choice, call, {}));
  // WebGPU gives no figures, but the driver under it can be told to log its own.
  if (capabilities().api == Api::webgpu) compile(choice, call, core::Coverage::this_shape);
  return explain_compiled(choice, call);
}

core::Explanation Device::explain_compiled(const Choice& choice,
                                           const core::Operation& call) const {
  core::Explanation explanation = plan::explain(choice, schedule(choice, call, {}));
  for (core::Explanation::Step& step : explanation.steps) {
    const Figures figures =
        figures_of(std::ranges::find(choice.kernels, step.kernel, &Kernel::name)->pipeline);
    step.figures.insert(step.figures.end(), figures.begin(), figures.end());
  }
  return explanation;
}

}  // namespace foveal::plan
