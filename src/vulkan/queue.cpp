#include "vulkan/queue.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "vulkan/errors.hpp"

namespace foveal::vulkan {
namespace {

constexpr vk::PipelineStageFlags working_stages =
    vk::PipelineStageFlagBits::eComputeShader | vk::PipelineStageFlagBits::eTransfer;
constexpr vk::AccessFlags all_writes =
    vk::AccessFlagBits::eShaderWrite | vk::AccessFlagBits::eTransferWrite;

}  // namespace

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

// Drivers may accept work after a loss, and never do it.
void Queue::check_and_note(VkResult result, const char* action) {
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  check(result, action);
}

void Queue::submit(vk::CommandBuffer commands, const vk::raii::Fence& fence) {
  if (is_lost_) check(VK_ERROR_DEVICE_LOST, "submit work");
  device_.resetFences(*fence);
  const std::scoped_lock lock(mutex_);
  check_and_note(submit_({.commandBufferCount = 1, .pCommandBuffers = &commands}, fence),
                 "submit work");
}

void Queue::wait(const vk::raii::Fence& fence) {
  const vk::Result waited = (*device_).waitForFences(
      1, &*fence, vk::True, std::numeric_limits<std::uint64_t>::max(), *device_.getDispatcher());
  check_and_note(static_cast<VkResult>(waited), "wait for the device");
}

void record_full_barrier(const vk::raii::CommandBuffer& commands) {
  const vk::AccessFlags reads = vk::AccessFlagBits::eShaderRead | vk::AccessFlagBits::eTransferRead;
  commands.pipelineBarrier(
      working_stages, working_stages, {},
      vk::MemoryBarrier{.srcAccessMask = all_writes, .dstAccessMask = reads | all_writes}, {}, {});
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
  wait();
  pool_.reset();
  commands_.begin({});
  record_full_barrier(commands_);
  body(commands_);
  const vk::MemoryBarrier to_host{.srcAccessMask = all_writes,
                                  .dstAccessMask = vk::AccessFlagBits::eHostRead};
  commands_.pipelineBarrier(working_stages, vk::PipelineStageFlagBits::eHost, {}, to_host, {}, {});
  commands_.end();
}

void Submission::start() {
  queue_.submit(commands_, fence_);
  is_running_ = true;
}

void Submission::wait() {
  if (std::exchange(is_running_, false)) queue_.wait(fence_);
}

void Submission::run() {
  start();
  wait();
}

}  // namespace foveal::vulkan
