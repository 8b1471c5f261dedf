// Turns operations into WGSL programs and dispatches. It calls no GPU API.
#pragma once

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "wgsl/bindings.hpp"
#include "wgsl/commands.hpp"

namespace foveal::wgsl {

// One for each device. Threads can share it.
class Planner {
 public:
  explicit Planner(const plan::Capabilities& capabilities) : capabilities_(capabilities) {}

  [[nodiscard]] const plan::Capabilities& capabilities() const { return capabilities_; }

  // `choice` is what plan::choose gives for the signature and these capabilities.
  std::vector<const Program*> programs(const plan::Choice& choice, const core::Operation& signature,
                                       core::Coverage coverage);
  // A call whose tensors lie otherwise than the signature's may need other programs; see
  // bindings.hpp.
  Commands commands(const plan::Choice& choice, const core::Operation& call,
                    const core::Scratch& scratch);

 private:
  [[nodiscard]] plan::BindingLimits limits() const {
    return capabilities_.bindings.value_or(plan::BindingLimits{});
  }
  void add_pass(const plan::Pass& pass, const plan::Pipeline& pipeline,
                const std::vector<Operand>& operands, Commands& commands);
  const Program& program(const plan::Pipeline& pipeline, const BindingLayout& layout);

  plan::Capabilities capabilities_;
  std::mutex mutex_;
  std::map<std::pair<plan::Pipeline, BindingLayout>, Program> programs_;
};

}  // namespace foveal::wgsl
