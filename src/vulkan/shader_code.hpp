#pragma once

#include <cstdint>

#include "plan/plan.hpp"
#include "vulkan/spirv.hpp"

namespace foveal::vulkan {

// Matrix shaders are built for each type of operand, the others with and without 64-bit integers.
enum class Flavour : std::uint8_t { plain, int64, f16, bf16 };

// The SPIR-V that the build made from shaders/, less what this pipeline never runs.
spirv::Words specialized_code(const plan::Pipeline& pipeline, Flavour flavour);

}  // namespace foveal::vulkan
