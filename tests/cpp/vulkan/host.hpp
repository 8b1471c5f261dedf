// An engine that owns its Vulkan device, under the validation layer and with a spy on Foveal.
#pragma once

#include <foveal/vulkan.h>

#include <foveal/foveal.hpp>
#include <functional>

extern "C" {
#include "engine.h"
}

namespace foveal::tests {

class Host {
 public:
  // `own` has the features and extensions that the engine wants for itself.
  explicit Host(const VkDeviceCreateInfo& own = {}, bool grants_wishes = true);
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host();

  [[nodiscard]] Device adopt(DeviceOptions options = {}) const;
  // Makes the engine's one buffer, and gives its mapped memory.
  Buffer adopt_buffer(const Device& device, std::uint64_t size_bytes, void** mapped);
  void record(const std::function<void(VkCommandBuffer)>& body) const;

  engine vulkan{};
  foveal_vulkan_host handles{};
  int submissions = 0;  // That Foveal asked for.
  VkResult submit_failure = VK_SUCCESS;

 private:
  static VkResult submit(void* self, const VkSubmitInfo* submission, VkFence fence);

  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  foveal_vulkan_wishes* wishes_ = nullptr;
  VkDeviceQueueCreateInfo queue_{};
  VkDeviceCreateInfo created_{};
};

}  // namespace foveal::tests
