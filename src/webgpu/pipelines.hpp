#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "webgpu/context.hpp"
#include "wgsl/planner.hpp"

namespace foveal::webgpu {

struct Pipeline {
  Owned<WGPUBindGroupLayoutImpl> layout;
  Owned<WGPUComputePipelineImpl> handle;
};

// Compiles each of a planner's programs once, and keeps it for the life of the device.
class Pipelines {
 public:
  Pipelines(std::shared_ptr<Context> context, const plan::Capabilities& capabilities)
      : context_(std::move(context)), planner_(capabilities) {}

  [[nodiscard]] const std::shared_ptr<Context>& context() const { return context_; }
  [[nodiscard]] wgsl::Planner& planner() { return planner_; }
  const Pipeline& get(const wgsl::Program& program);

 private:
  std::shared_ptr<Context> context_;
  wgsl::Planner planner_;
  std::mutex mutex_;
  std::map<std::uint32_t, Pipeline> compiled_;
};

}  // namespace foveal::webgpu
