#pragma once

#include <memory>
#include <vector>

#include "vulkan/device.hpp"

namespace foveal::vulkan {

// One submission, unless the calls are long or the uploads large. A large upload starts at once,
// and crosses the bus while the host gathers the next.
class RoundTrip final : public core::RoundTrip {
 public:
  RoundTrip(const Device& device, std::uint64_t staged_bytes);
  RoundTrip(const RoundTrip&) = delete;
  RoundTrip& operator=(const RoundTrip&) = delete;
  ~RoundTrip() override;

  void upload(const core::Tensor& source, const core::Tensor& twin) override;
  void start(core::Bindings calls, std::span<core::Tensor> results) override;
  void wait() override;

 private:
  struct Upload {
    vk::Buffer destination;
    vk::BufferCopy region;
  };

  Submission& next_submission();
  void record_uploads(const vk::raii::CommandBuffer& commands);
  void record_downloads(const vk::raii::CommandBuffer& commands, std::span<core::Tensor> results);

  const Device& device_;
  Staging::Lease area_;
  std::vector<Upload> uploads_;  // Staged, and not yet recorded.
  std::uint64_t staged_bytes_ = 0;
  std::size_t submissions_ = 0;
};

}  // namespace foveal::vulkan
