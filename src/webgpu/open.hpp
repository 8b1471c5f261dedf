// The WebGPU back end's front door. Nothing of WebGPU shows through it.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/backend.hpp"

namespace foveal::webgpu {

// Best first. Empty where there is no wgpu-native or no driver.
std::vector<core::DeviceInfo> list_devices();

std::shared_ptr<core::Device> open_device(std::size_t index, const foveal_device_options& options);

}  // namespace foveal::webgpu
