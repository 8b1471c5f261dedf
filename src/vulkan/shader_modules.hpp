// The SPIR-V that the build made from shaders/.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>

#include "plan/plan.hpp"

namespace foveal::vulkan {

// See shaders/parts/prelude.glsl.
enum class Flavour : std::uint8_t {
  plain,
  int64,
  subgroups,
  dot2,
  f16,
  bf16,
  f16_transposed,
  bf16_transposed
};

struct Module {
  plan::Shader shader;
  Flavour flavour;
  std::initializer_list<std::uint32_t> code;
};

std::span<const std::uint32_t> module_code(plan::Shader shader, Flavour flavour);

}  // namespace foveal::vulkan
