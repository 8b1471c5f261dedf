#include "webgpu/device.hpp"

#include <cmath>
#include <utility>

#include "webgpu/buffer.hpp"
#include "webgpu/probe.hpp"
#include "webgpu/recording.hpp"
#include "webgpu/round_trip.hpp"

namespace foveal::webgpu {
namespace {

class Prepared final : public plan::Prepared {
 public:
  Prepared(std::shared_ptr<Pipelines> pipelines, plan::Choice choice)
      : plan::Prepared(std::move(choice)), pipelines_(std::move(pipelines)) {}

  [[nodiscard]] std::shared_ptr<const core::Binding> bind(
      const core::Operation& call, const core::Scratch& scratch) const override {
    return std::make_shared<Binding>(pipelines_,
                                     pipelines_->planner().commands(choice(), call, scratch));
  }

 private:
  std::shared_ptr<Pipelines> pipelines_;
};

plan::Capabilities capabilities_of(const std::shared_ptr<Context>& context, wgsl::DeviceFacts facts,
                                   const foveal_device_options& options) {
  if (!facts.is_software && !std::isinf(options.slice_seconds))
    facts.probe_rate = probe_workgroups_per_second(context);
  return plan::lowered(wgsl::capabilities_of(with_limits(std::move(facts), context->limits())),
                       options);
}

}  // namespace

Device::Device(const std::shared_ptr<Context>& context, std::string name, AdapterReport adapter,
               const foveal_device_options& options)
    : plan::Device(options),
      info_(std::move(adapter.info)),
      pipelines_(
          std::make_shared<Pipelines>(context, capabilities_of(context, adapter.facts, options))) {
  info_.name = std::move(name);
}

std::shared_ptr<core::Buffer> Device::create_buffer(std::uint64_t size_bytes) {
  return std::make_shared<Buffer>(context(), size_bytes);
}

std::shared_ptr<core::Buffer> Device::adopt(WGPUBuffer handle) {
  const std::scoped_lock lock(adopted_mutex_);
  std::erase_if(adopted_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<core::Buffer> buffer = adopted_[handle].lock();
  if (buffer) return buffer;
  context()->api.BufferAddRef(handle);
  adopted_[handle] = buffer =
      std::make_shared<Buffer>(context(), own(handle, context()->api.BufferRelease));
  return buffer;
}

void Device::copy(std::span<const core::Copy> copies) { copy_regions(context(), copies); }

std::unique_ptr<core::Recording> Device::create_recording() {
  return std::make_unique<Recording>(context(), capabilities().slice_seconds, interrupt());
}

std::unique_ptr<core::RoundTrip> Device::start_round_trip(std::uint64_t /*bytes*/) {
  return std::make_unique<RoundTrip>(*this);
}

std::unique_ptr<core::Prepared> Device::compile(plan::Choice choice,
                                                const core::Operation& signature,
                                                core::Coverage coverage) {
  for (const wgsl::Program* program : pipelines_->planner().programs(choice, signature, coverage))
    pipelines_->get(*program);
  return std::make_unique<Prepared>(pipelines_, std::move(choice));
}

}  // namespace foveal::webgpu
