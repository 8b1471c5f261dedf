#pragma once

#include <memory>

#include "plan/device/capabilities.hpp"
#include "vulkan/context.hpp"

namespace foveal::vulkan {

// Removes a matrix unit that multiplies wrongly. Each other gets its lane layouts, if the kernels
// can use them in either orientation.
void measure_lanes(const std::shared_ptr<Context>& context, plan::Capabilities& capabilities);

}  // namespace foveal::vulkan
