#pragma once

#include <optional>

#include "webgpu/device.hpp"
#include "webgpu/readback.hpp"

namespace foveal::webgpu {

// One submission, unless the calls are long. The queue stages the uploads itself.
class RoundTrip final : public core::RoundTrip {
 public:
  explicit RoundTrip(const Device& device) : device_(device), context_(*device.context()) {}

  void upload(const core::Tensor& source, const core::Tensor& twin) override;
  void start(core::Bindings calls, std::span<core::Tensor> results) override;
  void wait() override;

 private:
  const Device& device_;
  Context& context_;
  std::optional<Readback> readback_;
  std::span<core::Tensor> results_;
  WGPUSubmissionIndex submission_ = 0;
};

}  // namespace foveal::webgpu
