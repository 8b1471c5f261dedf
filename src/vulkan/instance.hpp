#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "core/backend.hpp"
#include "vulkan/api.hpp"
#include "vulkan/borrowed_handle.hpp"

namespace foveal::vulkan {

// An instance of Foveal's own, or a host's.
class Instance {
 public:
  // Throws FOVEAL_ERROR_NO_DEVICE where there is no loader or no driver.
  explicit Instance(bool validate);
  Instance(PFN_vkGetInstanceProcAddr get_instance_proc_addr, VkInstance borrowed);

  [[nodiscard]] const vk::raii::Instance& handle() const { return instance_; }
  [[nodiscard]] bool validates() const { return static_cast<bool>(*messenger_); }
  // Those that Foveal can use, best first.
  [[nodiscard]] std::vector<vk::raii::PhysicalDevice> usable_devices() const;
  // Throws what the validation layer has reported since the last call.
  void check_validation();

 private:
  static VKAPI_ATTR vk::Bool32 VKAPI_CALL collect(
      vk::DebugUtilsMessageSeverityFlagBitsEXT severity, vk::DebugUtilsMessageTypeFlagsEXT types,
      const vk::DebugUtilsMessengerCallbackDataEXT* data, void* instance);

  std::mutex messages_mutex_;
  std::string messages_;
  vk::raii::Context context_;
  vk::raii::Instance instance_ = nullptr;
  BorrowedHandle<vk::raii::Instance> borrowed_;
  vk::raii::DebugUtilsMessengerEXT messenger_ = nullptr;
};

// Whether it has Vulkan 1.2 and buffer addresses.
bool is_usable(const vk::raii::PhysicalDevice& device);

core::DeviceInfo describe(const vk::raii::PhysicalDevice& device, std::string name);

}  // namespace foveal::vulkan
