#pragma once

#include "vulkan/api.hpp"

namespace foveal::vulkan {

// Opens the system's Vulkan loader, for good. Throws FOVEAL_ERROR_NO_DEVICE where there is none,
// or it is too old.
PFN_vkGetInstanceProcAddr load_vulkan();

}  // namespace foveal::vulkan
