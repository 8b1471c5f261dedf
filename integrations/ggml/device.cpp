#include "device.hpp"

#include <cstdlib>

#include "attend.hpp"

namespace foveal_ggml {
namespace {

VkResult submit(void* gpu, const VkSubmitInfo* submission, VkFence fence) {
  try {
    static_cast<vk_device_struct*>(gpu)->compute_queue->handle->submit(vk::SubmitInfo(*submission),
                                                                       fence);
    return VK_SUCCESS;
  } catch (const vk::SystemError& error) {
    return static_cast<VkResult>(error.code().value());
  }
}

void log_unusable(const vk_device_struct& gpu) {
  GGML_LOG_WARN("ggml_vulkan: Foveal cannot use %s: %s\n", gpu.name.c_str(), foveal_last_error());
}

// Empty if there is none.
std::string obstacle(foveal_device* device, const ggml_tensor& node) {
  if (const char* type = unknown_type(node)) return std::string("it does not read ") + type;
  const foveal_attend call = attend_of(node, [](const ggml_tensor&) { return Place{}; });
  return foveal_can_run(device, &call.operation) == FOVEAL_OK ? "" : foveal_last_error();
}

}  // namespace

void check(foveal_status status) {
  if (status == FOVEAL_OK) return;
  if (status == FOVEAL_ERROR_OUT_OF_MEMORY) throw vk::OutOfDeviceMemoryError(foveal_last_error());
  if (status == FOVEAL_ERROR_DEVICE_LOST) throw vk::DeviceLostError(foveal_last_error());
  GGML_ABORT("ggml_vulkan: Foveal failed: %s", foveal_last_error());
}

std::shared_ptr<foveal_buffer> create_buffer(foveal_device* device, std::size_t size_bytes) {
  foveal_buffer* made = nullptr;
  check(foveal_create_buffer(device, size_bytes, &made));
  return {made, foveal_release_buffer};
}

bool Device::can_run(const ggml_tensor& node) {
  const std::string reason = obstacle(handle(), node);
  if (reason.empty()) return true;
  constexpr std::size_t most_reasons = 16;  // Some name a length, which changes with each token.
  const std::scoped_lock lock(mutex_);
  if (logged_reasons_.size() < most_reasons && logged_reasons_.insert(reason).second)
    GGML_LOG_INFO("ggml_vulkan: Foveal leaves some attention to ggml: %s\n", reason.c_str());
  return false;
}

Wishes add_wishes(const vk_device_struct& gpu, vk::DeviceCreateInfo& create) {
  if (std::getenv("GGML_VK_DISABLE_FOVEAL") != nullptr) {
    GGML_LOG_INFO("ggml_vulkan: Foveal is off, as GGML_VK_DISABLE_FOVEAL is set\n");
    return {};
  }
  foveal_vulkan_wishes* wishes = nullptr;
  if (foveal_vulkan_add_wishes(VULKAN_HPP_DEFAULT_DISPATCHER.vkGetInstanceProcAddr,
                               vk_instance.instance, gpu.physical_device,
                               &static_cast<VkDeviceCreateInfo&>(create), &wishes) != FOVEAL_OK) {
    log_unusable(gpu);
    return {};
  }
  return {wishes, foveal_vulkan_release_wishes};
}

void adopt(vk_device_struct& gpu, const vk::DeviceCreateInfo& created, const Wishes& wishes) {
  if (!wishes) return;
  foveal_vulkan_host host{};
  host.struct_size = sizeof host;
  host.get_instance_proc_addr = VULKAN_HPP_DEFAULT_DISPATCHER.vkGetInstanceProcAddr;
  host.instance = vk_instance.instance;
  host.physical_device = gpu.physical_device;
  host.device = gpu.device;
  host.device_create_info = &static_cast<const VkDeviceCreateInfo&>(created);
  host.queue_family = gpu.compute_queue->queue_family_index;
  host.submit = submit;
  host.user_data = &gpu;
  foveal_device* adopted = nullptr;
  if (foveal_vulkan_adopt_device(&host, nullptr, &adopted) != FOVEAL_OK) {
    log_unusable(gpu);
    return;
  }
  gpu.foveal = std::make_shared<Device>(adopted);
  GGML_LOG_INFO(
      "ggml_vulkan: Foveal %s runs flash attention on %s; GGML_VK_DISABLE_FOVEAL=1 turns it off\n",
      foveal_version(), gpu.name.c_str());
}

bool can_run(const vk_device_struct& gpu, const ggml_tensor& node) {
  return gpu.foveal && gpu.foveal->can_run(node);
}

}  // namespace foveal_ggml
