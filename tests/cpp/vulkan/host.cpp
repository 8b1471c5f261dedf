#include "host.hpp"

#include <gtest/gtest.h>

#include "spy.hpp"

namespace foveal::tests {
namespace {

VKAPI_ATTR VkBool32 VKAPI_CALL fail_the_test(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                             VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                                             const VkDebugUtilsMessengerCallbackDataEXT* data,
                                             void* /*user_data*/) {
  // That one is about an old loader.
  EXPECT_STREQ(data->pMessageIdName, "WARNING-vkGetDeviceProcAddr-device") << data->pMessage;
  return VK_FALSE;
}

template <class Function>
Function extension(VkInstance instance, const char* name) {
  return reinterpret_cast<Function>(vkGetInstanceProcAddr(instance, name));
}

constexpr float priority = 1;

}  // namespace

Host::Host(const VkDeviceCreateInfo& own, bool grants_wishes) : created_(own) {
  engine_find_gpu(&vulkan, "VK_LAYER_KHRONOS_validation", VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
  const VkDebugUtilsMessengerCreateInfoEXT listener{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = fail_the_test};
  check_vulkan(extension<PFN_vkCreateDebugUtilsMessengerEXT>(
      vulkan.instance, "vkCreateDebugUtilsMessengerEXT")(vulkan.instance, &listener, nullptr,
                                                         &messenger_));

  queue_ = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
            .queueFamilyIndex = vulkan.queue_family,
            .queueCount = 1,
            .pQueuePriorities = &priority};
  created_.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO;
  created_.queueCreateInfoCount = 1;
  created_.pQueueCreateInfos = &queue_;
  if (grants_wishes) {
    detail::check(foveal_vulkan_add_wishes(vkGetInstanceProcAddr, vulkan.instance, vulkan.gpu,
                                           &created_, &wishes_));
  }
  engine_create_device(&vulkan, &created_);
  handles = {.struct_size = sizeof handles,
             .get_instance_proc_addr = spying_get_instance_proc_addr,
             .instance = vulkan.instance,
             .physical_device = vulkan.gpu,
             .device = vulkan.device,
             .device_create_info = &created_,
             .pipeline_cache = vulkan.pipeline_cache,
             .queue_family = vulkan.queue_family,
             .submit = submit,
             .user_data = this};
  spy() = {};
}

// The device goes while the layer still listens, so that anything Foveal leaked is reported.
Host::~Host() {
  for (const char* forbidden : {"vkGetDeviceQueue", "vkQueueSubmit", "vkQueueWaitIdle",
                                "vkDeviceWaitIdle", "vkDestroyDevice"})
    EXPECT_FALSE(spy().calls.contains(forbidden)) << forbidden;
  foveal_vulkan_release_wishes(wishes_);
  engine_destroy_device(&vulkan);
  extension<PFN_vkDestroyDebugUtilsMessengerEXT>(
      vulkan.instance, "vkDestroyDebugUtilsMessengerEXT")(vulkan.instance, messenger_, nullptr);
  vkDestroyInstance(vulkan.instance, nullptr);
}

VkResult Host::submit(void* self, const VkSubmitInfo* submission, VkFence fence) {
  Host& host = *static_cast<Host*>(self);
  ++host.submissions;
  if (host.submit_failure != VK_SUCCESS) return host.submit_failure;
  return vkQueueSubmit(host.vulkan.queue, 1, submission, fence);
}

Device Host::adopt(DeviceOptions options) const {
  options.struct_size = sizeof options;
  return Device(detail::own(foveal_release_device, foveal_vulkan_adopt_device, &handles, &options));
}

Buffer Host::adopt_buffer(const Device& device, std::uint64_t size_bytes, void** mapped) {
  *mapped = engine_create_buffer(&vulkan, size_bytes);
  return Buffer(detail::own(foveal_release_buffer, foveal_vulkan_adopt_buffer, device.handle(),
                            vulkan.buffer, size_bytes));
}

void Host::record(const std::function<void(VkCommandBuffer)>& body) const {
  const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check_vulkan(vkResetCommandPool(vulkan.device, vulkan.pool, 0));
  check_vulkan(vkBeginCommandBuffer(vulkan.commands, &begin));
  body(vulkan.commands);
  check_vulkan(vkEndCommandBuffer(vulkan.commands));
}

}  // namespace foveal::tests
