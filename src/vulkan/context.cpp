#include "vulkan/context.hpp"

#include <utility>

namespace foveal::vulkan {
namespace {

vk::raii::Device create_device(const vk::raii::PhysicalDevice& physical_device, Features features) {
  const FeatureRequest request(physical_device, features);
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue{.queueFamilyIndex = choose_queue_family(physical_device),
                                        .queueCount = 1,
                                        .pQueuePriorities = &priority};
  return physical_device.createDevice(
      {.pNext = &request.chain(),
       .queueCreateInfoCount = 1,
       .pQueueCreateInfos = &queue,
       .enabledExtensionCount = static_cast<std::uint32_t>(request.extensions().size()),
       .ppEnabledExtensionNames = request.extensions().data()});
}

}  // namespace

Context::Context(std::unique_ptr<Instance> owner, vk::raii::PhysicalDevice chosen, Features wanted)
    : instance(std::move(owner)),
      physical_device(std::move(chosen)),
      features(wanted),
      device(create_device(physical_device, features)),
      allocator(instance->handle(), physical_device, device),
      pipelines(device, features.int64),
      parameters(device, allocator, pipelines.set_layout()),
      queue(physical_device, device, choose_queue_family(physical_device)),
      staging(allocator, queue) {}

}  // namespace foveal::vulkan
