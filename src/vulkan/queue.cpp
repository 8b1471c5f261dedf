#include "vulkan/queue.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "vulkan/errors.hpp"

namespace foveal::vulkan {

std::uint32_t choose_queue_family(const vk::raii::PhysicalDevice& device) {
  const std::vector<vk::QueueFamilyProperties> families = device.getQueueFamilyProperties();
  const auto merit = [](const vk::QueueFamilyProperties& family) {
    return std::pair(static_cast<bool>(family.queueFlags & vk::QueueFlagBits::eCompute),
                     family.timestampValidBits != 0);
  };
  return static_cast<std::uint32_t>(std::ranges::max_element(families, {}, merit) -
                                    families.begin());
}

Queue::Queue(const vk::raii::PhysicalDevice& physical_device, const vk::raii::Device& device,
             std::uint32_t family, Submit submit)
    : device_(device),
      family_(family),
      timestamp_bits_(physical_device.getQueueFamilyProperties().at(family).timestampValidBits),
      tick_seconds_(1e-9 * physical_device.getProperties().limits.timestampPeriod),
      submit_(std::move(submit)) {}

double Queue::seconds_between(std::uint64_t start, std::uint64_t end) const {
  const std::uint64_t valid_bits =
      std::numeric_limits<std::uint64_t>::max() >> (64 - timestamp_bits_);
  return static_cast<double>((end - start) & valid_bits) * tick_seconds_;
}

void Queue::submit_and_wait(vk::CommandBuffer commands, const vk::raii::Fence& fence) {
  const auto check_and_note = [&](VkResult result, const char* action) {
    // Drivers may accept work after a loss, and never do it.
    if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
    check(result, action);
  };
  if (is_lost_) check(VK_ERROR_DEVICE_LOST, "submit work");
  device_.resetFences(*fence);
  {
    const std::scoped_lock lock(mutex_);
    check_and_note(submit_({.commandBufferCount = 1, .pCommandBuffers = &commands}, fence),
                   "submit work");
  }
  const vk::Result waited = (*device_).waitForFences(
      1, &*fence, vk::True, std::numeric_limits<std::uint64_t>::max(), *device_.getDispatcher());
  check_and_note(static_cast<VkResult>(waited), "wait for the device");
}

Submission::Submission(Queue& queue)
    : queue_(queue),
      pool_(queue.device().createCommandPool({.queueFamilyIndex = queue.family()})),
      commands_(
          std::move(queue.device()
                        .allocateCommandBuffers({.commandPool = pool_, .commandBufferCount = 1})
                        .front())),
      fence_(queue.device().createFence({})) {}

void Submission::record(const std::function<void(const vk::raii::CommandBuffer&)>& body) {
  using Access = vk::AccessFlagBits;
  using Stage = vk::PipelineStageFlagBits;
  const vk::PipelineStageFlags stages = Stage::eComputeShader | Stage::eTransfer;
  const vk::AccessFlags writes = Access::eShaderWrite | Access::eTransferWrite;
  const vk::AccessFlags reads = Access::eShaderRead | Access::eTransferRead;
  pool_.reset();
  commands_.begin({});
  commands_.pipelineBarrier(
      stages, stages, {},
      vk::MemoryBarrier{.srcAccessMask = writes, .dstAccessMask = reads | writes}, {}, {});
  body(commands_);
  commands_.pipelineBarrier(
      stages, Stage::eHost, {},
      vk::MemoryBarrier{.srcAccessMask = writes, .dstAccessMask = Access::eHostRead}, {}, {});
  commands_.end();
}

void Submission::run() { queue_.submit_and_wait(commands_, fence_); }

}  // namespace foveal::vulkan
