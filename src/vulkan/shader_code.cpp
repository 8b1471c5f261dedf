#include "vulkan/shader_code.hpp"

#include <array>
#include <bit>

#include "vulkan/dead_branches.hpp"

namespace foveal::vulkan {
namespace {

spirv::Words with_modes(const spirv::Words& code, FloatModes modes) {
  struct Mode {
    Widths widths;
    std::uint32_t capability, number;
  };
  const auto known = std::to_array<Mode>({{modes.keeps_subnormals, 4464, 4459},
                                          {modes.keeps_infinities, 4466, 4461},
                                          {modes.rounds_to_even, 4467, 4462}});
  spirv::Words result(code.begin(), code.begin() + spirv::header_words);
  for (const Mode& mode : known) {
    if (mode.widths != Widths::none)
      spirv::append(result, spirv::Op::capability, std::array{mode.capability});
  }
  for (const auto& [op, operands] : spirv::instructions_of(code)) {
    spirv::append(result, op, operands);
    if (op != spirv::Op::entry_point) continue;
    for (const Mode& mode : known) {
      for (const std::uint32_t bits : {16U, 32U, 64U}) {
        if ((static_cast<std::uint32_t>(mode.widths) & bits) != 0)
          spirv::append(result, spirv::Op::execution_mode,
                        std::array{operands[1], mode.number, bits});
      }
    }
  }
  return result;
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

spirv::Words specialized_code(const plan::Pipeline& pipeline, Flavour flavour, FloatModes modes) {
  using Words = std::array<std::uint32_t, sizeof(plan::Constants) / sizeof(std::uint32_t)>;
  spirv::Words code = without_dead_branches(module_code(pipeline.shader, flavour),
                                            std::bit_cast<Words>(pipeline.constants));
  if (!pipeline.unrolls) forbid_unrolling(code);
  return with_modes(code, modes);
}

}  // namespace foveal::vulkan
