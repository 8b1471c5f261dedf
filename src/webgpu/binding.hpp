#pragma once

#include <memory>
#include <vector>

#include "plan/slices.hpp"
#include "webgpu/pipelines.hpp"

namespace foveal::webgpu {

// A call's dispatches with their bind groups, which keep their buffers alive.
class Binding final : public core::Binding {
 public:
  Binding(std::shared_ptr<Pipelines> pipelines, const wgsl::Commands& commands);

  [[nodiscard]] const Context& context() const { return *pipelines_->context(); }
  [[nodiscard]] std::uint32_t slice_count() const override {
    return static_cast<std::uint32_t>(slices_.size());
  }
  [[nodiscard]] std::shared_ptr<const core::Binding> followed_by(
      const core::Binding& next) const override;
  [[nodiscard]] double slice_seconds(std::uint32_t slice) const;
  void record_slice(WGPUComputePassEncoder pass, std::uint32_t slice) const;

 private:
  struct Dispatch {
    WGPUComputePipeline pipeline;
    std::shared_ptr<WGPUBindGroupImpl> group;
    plan::Grid grid;
    double seconds;
  };

  void add(Dispatch dispatch);

  std::shared_ptr<Pipelines> pipelines_;
  plan::SliceCutter cutter_;
  std::vector<std::vector<Dispatch>> slices_;
};

void record_pass(const Context& context, WGPUCommandEncoder encoder,
                 std::span<const plan::SliceOf<Binding>> slices,
                 const WGPUComputePassTimestampWrites* stamps = nullptr);

}  // namespace foveal::webgpu
