#include "vulkan/embedding.hpp"

#include <utility>

#include "core/error.hpp"
#include "vulkan/binding.hpp"
#include "vulkan/buffer.hpp"
#include "vulkan/device.hpp"
#include "vulkan/errors.hpp"

namespace foveal::vulkan {
namespace {

using core::require;

struct HostGpu {
  std::unique_ptr<Instance> instance;
  vk::raii::PhysicalDevice device;
};

HostGpu borrow_gpu(PFN_vkGetInstanceProcAddr get_instance_proc_addr, VkInstance borrowed,
                   VkPhysicalDevice physical_device) {
  require(get_instance_proc_addr != nullptr, "get_instance_proc_addr is null");
  require(borrowed != VK_NULL_HANDLE, "instance is null");
  require(physical_device != VK_NULL_HANDLE, "physical_device is null");
  auto instance = std::make_unique<Instance>(get_instance_proc_addr, borrowed);
  vk::raii::PhysicalDevice device(instance->handle(), physical_device);
  const bool is_first_version = device.getDispatcher()->vkGetPhysicalDeviceFeatures2 == nullptr;
  if (is_first_version || !is_usable(device)) {
    const std::uint32_t version =
        is_first_version ? vk::ApiVersion10 : device.getProperties().apiVersion;
    core::fail(FOVEAL_ERROR_UNSUPPORTED,
               "Vulkan 1.2 with bufferDeviceAddress is needed, and this is {}.{}{}",
               vk::apiVersionMajor(version), vk::apiVersionMinor(version),
               version >= vk::ApiVersion12 ? " without it" : "");
  }
  return {std::move(instance), std::move(device)};
}

void check_host(const foveal_vulkan_host& host, const vk::raii::PhysicalDevice& device) {
  require(host.device != VK_NULL_HANDLE, "device is null");
  require(host.device_create_info != nullptr, "device_create_info is null");
  require(host.submit != nullptr, "submit is null");
  const std::vector<vk::QueueFamilyProperties> families = device.getQueueFamilyProperties();
  require(host.queue_family < families.size() &&
              families[host.queue_family].queueFlags & vk::QueueFlagBits::eCompute,
          "queue_family is {}, which is no family that can compute", host.queue_family);
}

const Binding& recordable(VkCommandBuffer commands, const core::Binding& binding) {
  const auto* own = dynamic_cast<const Binding*>(&binding);
  require(own != nullptr, "the binding is not for a Vulkan device");
  require(commands != VK_NULL_HANDLE, "the command buffer is null");
  return *own;
}

}  // namespace

void require_vulkan(const core::Device& device) {
  require(dynamic_cast<const Device*>(&device) != nullptr, "the device is not one of Vulkan's");
}

std::shared_ptr<const void> add_wishes(PFN_vkGetInstanceProcAddr get_instance_proc_addr,
                                       VkInstance instance, VkPhysicalDevice physical_device,
                                       VkDeviceCreateInfo& create) {
  return translating_errors("ask for the device's features", [&] {
    const HostGpu gpu = borrow_gpu(get_instance_proc_addr, instance, physical_device);
    Features wanted = worth_using(supported_features(gpu.device), {});
    wanted.pipeline_statistics = false;  // Only the command line reads them.
    wanted.pipeline_robustness = false;  // A host that has a use for it asks for it.
    return std::make_shared<FeatureRequest>(gpu.device, wanted, create);
  });
}

std::shared_ptr<core::Device> adopt_device(const foveal_vulkan_host& host,
                                           const foveal_device_options& options) {
  return translating_errors("adopt the device", [&] {
    HostGpu gpu = borrow_gpu(host.get_instance_proc_addr, host.instance, host.physical_device);
    check_host(host, gpu.device);
    const Features features = worth_using(
        enabled_features(*host.device_create_info, supported_features(gpu.device)), options);
    core::DeviceInfo info = describe(gpu.device, "vulkan:adopted");
    auto context = std::make_shared<Context>(std::move(gpu.instance), std::move(gpu.device),
                                             features, store::Path(), &host);
    return std::make_shared<Device>(std::move(context), std::move(info), options);
  });
}

std::shared_ptr<core::Buffer> adopt_buffer(const core::Device& device, VkBuffer handle,
                                           std::uint64_t size_bytes) {
  require_vulkan(device);
  const auto* own = dynamic_cast<const Device*>(&device);
  require(handle != VK_NULL_HANDLE, "the VkBuffer is null");
  // Kernels reach small elements through the word around them.
  require(size_bytes % 4 == 0, "size_bytes is {}, which is no multiple of 4", size_bytes);
  const std::uint64_t held_bytes =
      (*own->context()->device)
          .getBufferMemoryRequirements(handle, *own->context()->device.getDispatcher())
          .size;
  require(size_bytes <= held_bytes, "size_bytes is {}, but the VkBuffer has at most {}", size_bytes,
          held_bytes);
  auto buffer = std::make_shared<Buffer>(own->context(), handle, size_bytes);
  require(buffer->address() != 0 && buffer->address() % 16 == 0,
          "the VkBuffer has the address {:#x}, but needs a multiple of 16", buffer->address());
  return buffer;
}

void record_barrier(VkCommandBuffer commands, const core::Binding& binding) {
  record_barrier(recordable(commands, binding).context(), commands);
}

void record_slice(VkCommandBuffer commands, const core::Binding& binding, std::uint32_t slice) {
  recordable(commands, binding).record_slice(commands, slice);
}

}  // namespace foveal::vulkan
