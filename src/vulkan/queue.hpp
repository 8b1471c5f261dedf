// The way to a queue, Foveal's own or through a host, and command buffers for it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

#include "vulkan/api.hpp"

namespace foveal::vulkan {

// Of the families that can compute, one that can also tell the time.
std::uint32_t choose_queue_family(const vk::raii::PhysicalDevice& device);

class Queue {
 public:
  using Submit = std::function<VkResult(const vk::SubmitInfo&, vk::Fence)>;

  Queue(const vk::raii::PhysicalDevice& physical_device, const vk::raii::Device& device,
        std::uint32_t family, Submit submit);

  [[nodiscard]] const vk::raii::Device& device() const { return device_; }
  [[nodiscard]] std::uint32_t family() const { return family_; }
  [[nodiscard]] bool has_timestamps() const { return timestamp_bits_ != 0; }
  [[nodiscard]] double seconds_between(std::uint64_t start, std::uint64_t end) const;

  void submit(vk::CommandBuffer commands, const vk::raii::Fence& fence);
  void wait(const vk::raii::Fence& fence);

 private:
  void check_and_note(VkResult result, const char* action);

  const vk::raii::Device& device_;
  std::uint32_t family_;
  std::uint32_t timestamp_bits_;
  double tick_seconds_;
  std::mutex mutex_;
  Submit submit_;
  std::atomic<bool> is_lost_ = false;
};

// Orders kernels and copies, whichever came first.
void record_full_barrier(const vk::raii::CommandBuffer& commands);

// One submission that can be repeated. It sees all that ran before it, and the host sees its
// results.
class Submission {
 public:
  explicit Submission(Queue& queue);

  void record(const std::function<void(const vk::raii::CommandBuffer&)>& body);
  void start();
  // At once, unless it has been started.
  void wait();
  void run();

 private:
  Queue& queue_;
  vk::raii::CommandPool pool_;
  vk::raii::CommandBuffer commands_;
  vk::raii::Fence fence_;
  bool is_running_ = false;
};

}  // namespace foveal::vulkan
