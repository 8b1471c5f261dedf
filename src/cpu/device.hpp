// The CPU back end's front door.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/backend.hpp"

namespace foveal::cpu {

// "cpu", and then a name such as "cpu:avx2" for each lesser instruction set that can run here.
std::vector<std::string> device_names();

core::DeviceInfo describe_best();

std::shared_ptr<core::Device> open_device(const std::string& name,
                                          const foveal_device_options& options);

}  // namespace foveal::cpu
