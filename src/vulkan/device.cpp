#include "vulkan/device.hpp"

#include <algorithm>
#include <utility>

#include "vulkan/buffer.hpp"
#include "vulkan/errors.hpp"
#include "vulkan/physical_device.hpp"
#include "vulkan/probe.hpp"
#include "vulkan/recording.hpp"
#include "vulkan/round_trip.hpp"

namespace foveal::vulkan {
namespace {

class Prepared final : public plan::Prepared {
 public:
  Prepared(std::shared_ptr<Context> context, plan::Choice choice)
      : plan::Prepared(std::move(choice)), context_(std::move(context)) {}

  [[nodiscard]] std::shared_ptr<const core::Binding> bind(
      const core::Operation& call, const core::Scratch& scratch) const override {
    return translating_errors("bind a call", [&] {
      std::vector<plan::Pass> passes = plan::schedule(choice(), call, scratch);
      const PipelinesByRole pipelines = context_->pipelines.get(plan::kernels_in(choice(), passes));
      return std::make_shared<Binding>(context_, pipelines, std::move(passes),
                                       choice().capabilities.slice_seconds);
    });
  }

 private:
  std::shared_ptr<Context> context_;
};

void record_copy(const vk::raii::CommandBuffer& commands, const core::Copy& copy) {
  std::vector<vk::BufferCopy> regions;
  for (const auto& [source_offset, destination_offset, size] : copy.regions) {
    if (size != 0) regions.push_back({source_offset, destination_offset, size});
  }
  if (regions.empty()) return;
  commands.copyBuffer(dynamic_cast<const Buffer&>(*copy.source).handle(),
                      dynamic_cast<const Buffer&>(*copy.destination).handle(), regions);
  using Access = vk::AccessFlagBits;
  const vk::PipelineStageFlags stage = vk::PipelineStageFlagBits::eTransfer;
  const vk::MemoryBarrier barrier{.srcAccessMask = Access::eTransferWrite,
                                  .dstAccessMask = Access::eTransferRead | Access::eTransferWrite};
  commands.pipelineBarrier(stage, stage, {}, barrier, {}, {});
}

}  // namespace

Device::Device(std::shared_ptr<Context> context, core::DeviceInfo info,
               const foveal_device_options& options)
    : plan::Device(options), context_(std::move(context)), info_(std::move(info)) {
  plan::Capabilities whole = read_capabilities(context_->physical_device, context_->features);
  measure_lanes(context_, whole);
  capabilities_ = plan::lowered(whole, options);
}

std::shared_ptr<core::Buffer> Device::create_buffer(std::uint64_t size_bytes) {
  return std::make_shared<Buffer>(context_, size_bytes);
}

void Device::copy(std::span<const core::Copy> copies) {
  translating_errors("copy between buffers", [&] {
    Submission submission(context_->queue);
    submission.record([&](const vk::raii::CommandBuffer& commands) {
      for (const core::Copy& next : copies) record_copy(commands, next);
    });
    submission.run();
  });
}

std::unique_ptr<core::Recording> Device::create_recording() {
  return translating_errors("create a recording", [&] {
    return std::make_unique<Recording>(context_, capabilities_.slice_seconds, interrupt());
  });
}

std::unique_ptr<core::RoundTrip> Device::start_round_trip(std::uint64_t bytes) {
  return translating_errors("stage a call",
                            [&] { return std::make_unique<RoundTrip>(*this, bytes); });
}

std::unique_ptr<core::Prepared> Device::compile(plan::Choice choice,
                                                const core::Operation& signature,
                                                core::Coverage coverage) {
  translating_errors("compile a kernel", [&] {
    context_->pipelines.get(plan::kernels_for(choice, signature, coverage));
  });
  context_->instance->check_validation();
  return std::make_unique<Prepared>(context_, std::move(choice));
}

plan::Figures Device::figures_of(const plan::Pipeline& pipeline) const {
  const Features& features = context_->features;
  if (!features.pipeline_statistics) return {};
  // The pipeline may have been planned for a profile.
  const bool uses_dot2 = pipeline.operands != FOVEAL_DTYPE_NONE && !pipeline.uses_matrices();
  core::require(!pipeline.uses_matrices() || features.matrices,
                "the kernel needs matrices, and this driver has none");
  core::require(!uses_dot2 || features.dot2,
                "the kernel needs dot2, which this device does not use");
  core::require(pipeline.subgroup_size == 0 || features.subgroups,
                "the kernel needs subgroups, and this driver has none that it can use");
  return translating_errors("compile a kernel",
                            [&] { return context_->pipelines.statistics(pipeline); });
}

}  // namespace foveal::vulkan
