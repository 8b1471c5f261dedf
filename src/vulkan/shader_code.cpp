#include "vulkan/shader_code.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <initializer_list>

#include "vulkan/dead_branches.hpp"

namespace foveal::vulkan {
namespace {

struct Module {
  plan::Shader shader;
  Flavour flavour;
  std::initializer_list<std::uint32_t> code;
};

const std::initializer_list<Module> modules{
#include "shader_modules.inc"
};

std::span<const std::uint32_t> module_code(plan::Shader shader, Flavour flavour) {
  return std::ranges::find_if(modules,
                              [&](const Module& module) {
                                return module.shader == shader && module.flavour == flavour;
                              })
      ->code;
}

void forbid_unrolling(spirv::Words& code) {
  constexpr std::size_t loop_control = 2;
  constexpr std::uint32_t unroll = 1;
  constexpr std::uint32_t dont_unroll = 2;
  for (const auto& [op, operands] : spirv::instructions_of(code)) {
    if (op == spirv::Op::loop_merge && operands[loop_control] == unroll)
      code[static_cast<std::size_t>(&operands[loop_control] - code.data())] = dont_unroll;
  }
}

}  // namespace

spirv::Words specialized_code(const plan::Pipeline& pipeline, Flavour flavour) {
  using Words = std::array<std::uint32_t, sizeof(plan::Constants) / sizeof(std::uint32_t)>;
  spirv::Words code = without_dead_branches(module_code(pipeline.shader, flavour),
                                            std::bit_cast<Words>(pipeline.constants));
  if (!pipeline.unrolls) forbid_unrolling(code);
  return code;
}

}  // namespace foveal::vulkan
