// Collects the steps of a layer. They are written as a caller would write them, and checked alike.
#pragma once

#include <deque>

#include "core/arguments.hpp"
#include "runtime/call.hpp"

namespace foveal::layers {

class StepList {
 public:
  StepList();

  // For a step's struct; valid while this list lives.
  foveal_tensor view(const core::Tensor& tensor, const core::Form& form = core::forms::rows);
  foveal_tensor per_sequence(const core::Tensor& tensor) {
    return view(tensor, core::forms::per_sequence);
  }
  // Dense, in scratch.
  core::Tensor temporary(foveal_dtype dtype, const core::Axes& shape);

  // The result is valid until the next step is added.
  core::Operation& add(const foveal_operation& step) { return add(core::validate(&step)); }
  // For what no caller can ask for.
  core::Operation& add(core::Operation step) {
    return steps_.operations.emplace_back(std::move(step));
  }
  // Converts as `append` does.
  void add_copy(const core::Tensor& source, const core::Tensor& destination,
                core::ChannelTerms::Use use = {}, const core::Tensor& terms = {});
  // Adds to a recount, and returns the temporary that it will fill.
  core::Tensor derive(core::Recount& recount, core::Recount::Count count);

  [[nodiscard]] runtime::Steps finish() { return std::move(steps_); }

 private:
  runtime::Steps steps_;
  std::deque<foveal_buffer> handles_;
};

}  // namespace foveal::layers
