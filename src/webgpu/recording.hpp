#pragma once

#include <memory>
#include <span>
#include <vector>

#include "webgpu/binding.hpp"

namespace foveal::webgpu {

// WebGPU submits a command buffer only once, so each run encodes the bindings again.
class Recording final : public core::Recording {
 public:
  Recording(std::shared_ptr<Context> context, double slice_seconds, core::Interrupt interrupt);

  void record(std::shared_ptr<const core::Binding> binding) override;
  void reset() override { bindings_.clear(); }
  double run() override;
  void run_untimed() override;

 private:
  template <class Run>
  void for_each_submission(const Run& run) const;
  void submit(std::span<const plan::SliceOf<Binding>> slices,
              const WGPUComputePassTimestampWrites* stamps);
  double timed_on_device(std::span<const plan::SliceOf<Binding>> slices);

  std::shared_ptr<Context> context_;
  double slice_seconds_;
  core::Interrupt interrupt_;
  std::vector<std::shared_ptr<const core::Binding>> bindings_;
};

}  // namespace foveal::webgpu
