// The Vulkan back end's front door. Nothing of Vulkan shows through it.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/backend.hpp"

namespace foveal::vulkan {

// Best first. Empty where there is no loader or no driver.
std::vector<core::DeviceInfo> list_devices();

std::shared_ptr<core::Device> open_device(std::size_t index, const foveal_device_options& options);

// The best device that is not software, or null. It starts the drivers once, where listing and then
// opening would do so twice.
std::shared_ptr<core::Device> open_best_gpu(const foveal_device_options& options);

}  // namespace foveal::vulkan
