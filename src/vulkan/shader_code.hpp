#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/plan.hpp"

namespace foveal::vulkan {

// The SPIR-V that the build made from shaders/.
std::span<const std::uint32_t> shader_code(plan::Shader shader, foveal_dtype operands);

// The same module, with every request to unroll a loop turned into the opposite.
std::vector<std::uint32_t> without_unrolling(std::span<const std::uint32_t> code);

}  // namespace foveal::vulkan
