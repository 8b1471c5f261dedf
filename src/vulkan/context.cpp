#include "vulkan/context.hpp"

#include <utility>

#include "vulkan/physical_device.hpp"

namespace foveal::vulkan {
namespace {

vk::raii::Device create_device(const vk::raii::PhysicalDevice& physical_device, Features features) {
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue{.queueFamilyIndex = choose_queue_family(physical_device),
                                        .queueCount = 1,
                                        .pQueuePriorities = &priority};
  vk::DeviceCreateInfo create{.queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
  const FeatureRequest request(physical_device, features, create);
  return physical_device.createDevice(create);
}

Queue::Submit own_submit(const vk::raii::Device& device, std::uint32_t family) {
  return [&device, queue = *device.getQueue(family, 0)](const vk::SubmitInfo& submission,
                                                        vk::Fence fence) {
    return static_cast<VkResult>(queue.submit(1, &submission, fence, *device.getDispatcher()));
  };
}

Queue::Submit host_submit(const foveal_vulkan_host& host) {
  return [submit = host.submit, user_data = host.user_data](const vk::SubmitInfo& submission,
                                                            vk::Fence fence) {
    return submit(user_data, &static_cast<const VkSubmitInfo&>(submission), fence);
  };
}

Queue queue_for(const Context& context, const foveal_vulkan_host* host) {
  const std::uint32_t family =
      host != nullptr ? host->queue_family : choose_queue_family(context.physical_device);
  return {context.physical_device, context.device, family,
          host != nullptr ? host_submit(*host) : own_submit(context.device, family)};
}

std::optional<PipelineStore> store_in(const store::Path& cache_folder,
                                      const vk::raii::PhysicalDevice& physical_device) {
  if (cache_folder.empty()) return {};
  return PipelineStore(cache_folder, physical_device);
}

}  // namespace

Context::Context(std::unique_ptr<Instance> owner, vk::raii::PhysicalDevice chosen, Features usable,
                 const store::Path& cache_folder, const foveal_vulkan_host* host)
    : instance(std::move(owner)),
      physical_device(std::move(chosen)),
      features(usable),
      device(host != nullptr ? vk::raii::Device(physical_device, host->device)
                             : create_device(physical_device, features)),
      borrowed_device(host != nullptr ? &device : nullptr),
      allocator(*instance, physical_device, device),
      pipelines(device, features, float_modes_of(physical_device),
                host != nullptr ? host->pipeline_cache : VK_NULL_HANDLE,
                store_in(cache_folder, physical_device)),
      parameters(device, allocator, pipelines.set_layout()),
      queue(queue_for(*this, host)),
      staging(allocator, queue) {}

}  // namespace foveal::vulkan
