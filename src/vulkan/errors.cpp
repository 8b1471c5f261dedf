#include "vulkan/errors.hpp"

#include "core/error.hpp"

namespace foveal::vulkan {
namespace {

foveal_status status_for(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_OUT_OF_POOL_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
    case VK_ERROR_MEMORY_MAP_FAILED: return FOVEAL_ERROR_OUT_OF_MEMORY;
    case VK_ERROR_DEVICE_LOST: return FOVEAL_ERROR_DEVICE_LOST;
    case VK_ERROR_INCOMPATIBLE_DRIVER:
    case VK_ERROR_INITIALIZATION_FAILED: return FOVEAL_ERROR_NO_DEVICE;
    case VK_ERROR_LAYER_NOT_PRESENT:
    case VK_ERROR_EXTENSION_NOT_PRESENT:
    case VK_ERROR_FEATURE_NOT_PRESENT: return FOVEAL_ERROR_UNSUPPORTED;
    default: return FOVEAL_ERROR_INTERNAL;
  }
}

}  // namespace

void check(VkResult result, const char* action) {
  if (result == VK_SUCCESS) return;
  core::fail(status_for(result), "Vulkan could not {}: {}", action,
             vk::to_string(static_cast<vk::Result>(result)));
}

}  // namespace foveal::vulkan
