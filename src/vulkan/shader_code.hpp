#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/plan.hpp"

namespace foveal::vulkan {

// Matrix shaders are built for each type of operand, the others with and without 64-bit integers.
enum class Flavour : std::uint8_t { plain, int64, f16, bf16 };

// The SPIR-V that the build made from shaders/.
std::span<const std::uint32_t> shader_code(plan::Shader shader, Flavour flavour);

// The same module, with every request to unroll a loop turned into the opposite.
std::vector<std::uint32_t> without_unrolling(std::span<const std::uint32_t> code);

}  // namespace foveal::vulkan
