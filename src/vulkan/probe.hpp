#pragma once

#include <memory>

#include "plan/capabilities.hpp"
#include "vulkan/context.hpp"

namespace foveal::vulkan {

// Adds the lane layouts to the matrix units whose layouts the kernels can use.
void measure_lanes(const std::shared_ptr<Context>& context, plan::Capabilities& capabilities);

}  // namespace foveal::vulkan
