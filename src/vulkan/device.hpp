#pragma once

#include <memory>

#include "plan/device/device.hpp"
#include "vulkan/context.hpp"

namespace foveal::vulkan {

class Device final : public plan::Device {
 public:
  Device(std::shared_ptr<Context> context, core::DeviceInfo info,
         const foveal_device_options& options);

  [[nodiscard]] const std::shared_ptr<Context>& context() const { return context_; }
  [[nodiscard]] const core::DeviceInfo& info() const override { return info_; }
  [[nodiscard]] const plan::Capabilities& capabilities() const override { return capabilities_; }
  std::shared_ptr<core::Buffer> create_buffer(std::uint64_t size_bytes) override;
  void copy(std::span<const core::Copy> copies) override;
  std::unique_ptr<core::Recording> create_recording() override;
  std::unique_ptr<core::RoundTrip> start_round_trip(std::uint64_t bytes) override;
  [[nodiscard]] plan::Figures figures_of(const plan::Pipeline& pipeline) const override;

 protected:
  std::unique_ptr<core::Prepared> compile(plan::Choice choice, const core::Operation& signature,
                                          core::Coverage coverage) override;

 private:
  std::shared_ptr<Context> context_;
  core::DeviceInfo info_;
  plan::Capabilities capabilities_;
};

}  // namespace foveal::vulkan
