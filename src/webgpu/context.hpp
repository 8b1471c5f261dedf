// A device and its queue, which all objects of the back end share.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>

#include "core/recycler.hpp"
#include "webgpu/api.hpp"

namespace foveal::webgpu {

class Context {
 public:
  using Encode = std::function<void(WGPUCommandEncoder)>;

  Context(const Api& functions, Owned<WGPUDeviceImpl> device);

  [[nodiscard]] WGPUDevice device() const { return device_.get(); }
  [[nodiscard]] WGPUQueue queue() const { return queue_.get(); }
  [[nodiscard]] const WGPULimits& limits() const { return limits_; }

  // WebGPU hands out broken objects and complains on the side. This turns that into an error, which
  // says that it failed to do `what`. Calls do not nest.
  void checked(const char* what, const std::function<void()>& body);

  Owned<WGPUBufferImpl> create_buffer(std::uint64_t size_bytes, WGPUBufferUsage usage);
  // Submits what `encode` records.
  WGPUSubmissionIndex submit(const char* what, const Encode& encode);
  void wait(WGPUSubmissionIndex submission) const { api.DevicePoll(device(), 1, &submission); }
  void run(const char* what, const Encode& encode) { wait(submit(what, encode)); }

  const Api api;
  core::Recycler<Owned<WGPUBufferImpl>> readbacks;

 private:
  Owned<WGPUDeviceImpl> device_;
  Owned<WGPUQueueImpl> queue_;
  WGPULimits limits_{};
  std::mutex scope_mutex_;  // wgpu-native has one stack of error scopes for all threads.
};

}  // namespace foveal::webgpu
