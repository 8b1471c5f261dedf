#include "core/explanation.hpp"

#include "core/text.hpp"

namespace foveal::core {

std::string to_text(const Explanation& explanation) {
  std::vector<std::string> kernels;
  std::string details;
  for (const Explanation::Step& step : explanation.steps) {
    kernels.push_back(step.kernel);
    details += format("{}: {}\n  {:<22}{}\n  {:<22}{}\n", step.kernel, step.reason, "workgroups",
                      step.workgroups, "dispatches", step.dispatches);
    for (const auto& [name, value] : step.figures) details += format("  {:<21} {}\n", name, value);
  }
  for (const std::string& reason : explanation.passed_over) details += format("not {}\n", reason);
  return format("{}\n{}scratch: {} bytes\n",
                kernels.empty() ? "nothing to do" : join(kernels, " + "), details,
                explanation.scratch_bytes);
}

}  // namespace foveal::core
