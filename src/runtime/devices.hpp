#pragma once

#include <memory>
#include <vector>

#include "core/backend.hpp"

namespace foveal::runtime {

// Of all back ends, best first.
std::vector<core::DeviceInfo> list_devices();

std::shared_ptr<core::Device> open_device(const foveal_device_options& options);

// Gives a new device the rows that `foveal tune` stored for it. open_device does so itself.
std::shared_ptr<core::Device> with_tuning(std::shared_ptr<core::Device> device,
                                          const foveal_device_options& options);

}  // namespace foveal::runtime
