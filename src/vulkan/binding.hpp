#pragma once

#include <memory>
#include <vector>

#include "plan/slices.hpp"
#include "vulkan/context.hpp"

namespace foveal::vulkan {

// Makes what one kernel wrote visible to the next.
void record_barrier(const Context& context, vk::CommandBuffer commands);

// A call's passes, with everything looked up, so that recording them is nothing but commands.
class Binding final : public core::Binding {
 public:
  Binding(std::shared_ptr<Context> context, const PipelinesByRole& pipelines,
          std::vector<plan::Pass> passes, double slice_seconds);

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] std::uint32_t slice_count() const override {
    return static_cast<std::uint32_t>(slices_.size());
  }
  [[nodiscard]] std::shared_ptr<const core::Binding> followed_by(
      const core::Binding& next) const override;
  [[nodiscard]] double slice_seconds(std::uint32_t slice) const { return slices_[slice].seconds; }
  void record_slice(vk::CommandBuffer commands, std::uint32_t slice) const;

 private:
  struct Dispatch {
    plan::Pass pass;  // Keeps the buffers alive.
    vk::Pipeline pipeline;
    std::shared_ptr<const ParameterBlock> parameters;
    std::shared_ptr<const ParameterBlock> counters;
  };

  struct Slice {
    std::vector<Dispatch> dispatches;
    double seconds = 0;
  };

  std::shared_ptr<Context> context_;
  double most_slice_seconds_;
  std::vector<Slice> slices_;
};

// With a barrier between each two calls.
void record_slices(vk::CommandBuffer commands, std::span<const plan::SliceOf<Binding>> slices);

}  // namespace foveal::vulkan
