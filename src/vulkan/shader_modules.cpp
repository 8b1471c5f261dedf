#include "vulkan/shader_modules.hpp"

#include <algorithm>

namespace foveal::vulkan {

std::span<const std::uint32_t> module_code(plan::Shader shader, Flavour flavour) {
  static const std::initializer_list<Module> modules{
#include "shader_modules.inc"
  };
  return std::ranges::find_if(modules,
                              [&](const Module& module) {
                                return module.shader == shader && module.flavour == flavour;
                              })
      ->code;
}

}  // namespace foveal::vulkan
