#pragma once

#include "vulkan/features.hpp"

namespace foveal::vulkan {

// Those of `supported` that a host made its device with. Refuses a device that no kernel can use.
Features enabled_features(const vk::DeviceCreateInfo& created, Features supported);

}  // namespace foveal::vulkan
