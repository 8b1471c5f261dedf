#pragma once

#include <memory>
#include <vector>

#include "core/backend.hpp"

namespace foveal::runtime {

// Of all back ends, best first.
std::vector<core::DeviceInfo> list_devices();

std::shared_ptr<core::Device> open_device(const foveal_device_options& options);

}  // namespace foveal::runtime
