#pragma once

#include "plan/plan.hpp"
#include "vulkan/shader_modules.hpp"
#include "vulkan/spirv.hpp"

namespace foveal::vulkan {

// The sum of those that a mode is declared for. Some devices tie f16's modes to f64's.
enum class Widths : std::uint8_t { none = 0, f16 = 16, f32 = 32, f16_and_f64 = 16 + 64 };

struct FloatModes {
  // Unless a module declares one, a driver can do as it likes.
  Widths keeps_subnormals = Widths::none;
  Widths rounds_to_even = Widths::none;
  Widths keeps_infinities = Widths::none;

  bool flushes_f16 = false;  // Kernels then have to do without subnormals.
};

// The built module, less what this pipeline never runs, and with the modes declared.
spirv::Words specialized_code(const plan::Pipeline& pipeline, Flavour flavour, FloatModes modes);

}  // namespace foveal::vulkan
