#pragma once

#include "plan/plan.hpp"
#include "vulkan/shader_modules.hpp"
#include "vulkan/spirv.hpp"

namespace foveal::vulkan {

struct FloatModes {
  // Those that a module may declare. Unless it does, a driver can do as it likes.
  bool keeps_f16_subnormals = false;
  bool rounds_f16_to_even = false;
  bool keeps_infinities = false;

  bool flushes_f16 = false;  // Kernels then have to do without subnormals.
};

// The built module, less what this pipeline never runs, and with the modes declared.
spirv::Words specialized_code(const plan::Pipeline& pipeline, Flavour flavour, FloatModes modes);

}  // namespace foveal::vulkan
