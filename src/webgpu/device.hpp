#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "plan/device/device.hpp"
#include "webgpu/adapter.hpp"
#include "webgpu/pipelines.hpp"

namespace foveal::webgpu {

class Device final : public plan::Device {
 public:
  Device(const std::shared_ptr<Context>& context, std::string name, AdapterReport adapter,
         const foveal_device_options& options);

  [[nodiscard]] const std::shared_ptr<Context>& context() const { return pipelines_->context(); }
  [[nodiscard]] const core::DeviceInfo& info() const override { return info_; }
  [[nodiscard]] const plan::Capabilities& capabilities() const override {
    return pipelines_->planner().capabilities();
  }
  std::shared_ptr<core::Buffer> create_buffer(std::uint64_t size_bytes) override;
  // The same for the same handle, since a kernel's bindings depend on which tensors share a buffer.
  std::shared_ptr<core::Buffer> adopt(WGPUBuffer handle);
  void copy(std::span<const core::Copy> copies) override;
  std::unique_ptr<core::Recording> create_recording() override;
  std::unique_ptr<core::RoundTrip> start_round_trip(std::uint64_t bytes) override;

 protected:
  std::unique_ptr<core::Prepared> compile(plan::Choice choice, const core::Operation& signature,
                                          core::Coverage coverage) override;

 private:
  core::DeviceInfo info_;
  std::shared_ptr<Pipelines> pipelines_;
  std::mutex adopted_mutex_;
  std::map<WGPUBuffer, std::weak_ptr<core::Buffer>> adopted_;
};

}  // namespace foveal::webgpu
