// As much of SPIR-V's binary form as the rewriting of Foveal's own modules needs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace foveal::vulkan::spirv {

enum class Op : std::uint16_t {
  name = 5,
  entry_point = 15,
  execution_mode = 16,
  capability = 17,
  type_void = 19,
  type_bool = 20,
  type_int = 21,
  type_function = 33,
  constant_true = 41,
  constant_false = 42,
  constant = 43,
  spec_constant_op = 52,
  function_end = 56,
  decorate = 71,
  copy_object = 83,
  bitcast = 124,
  i_add = 128,
  i_sub = 130,
  i_mul = 132,
  u_div = 134,
  u_mod = 137,
  logical_or = 166,
  logical_and = 167,
  logical_not = 168,
  select = 169,
  i_equal = 170,
  i_not_equal = 171,
  u_greater_than = 172,
  u_greater_than_equal = 174,
  u_less_than = 176,
  u_less_than_equal = 178,
  shift_right_logical = 194,
  shift_left_logical = 196,
  bitwise_or = 197,
  bitwise_xor = 198,
  bitwise_and = 199,
  bitwise_not = 200,
  phi = 245,
  loop_merge = 246,
  selection_merge = 247,
  label = 248,
  branch = 249,
  branch_conditional = 250,
  branch_switch = 251,
  unreachable = 255,
  type_cooperative_matrix = 4456,
};

using Id = std::uint32_t;
using Words = std::vector<std::uint32_t>;

inline constexpr std::size_t header_words = 5;
inline constexpr std::size_t id_bound_word = 3;

struct Instruction {
  Op op;
  std::span<const std::uint32_t> operands;
};

inline std::vector<Instruction> instructions_of(std::span<const std::uint32_t> code) {
  std::vector<Instruction> instructions;
  // An instruction's first word holds its length above its opcode.
  for (std::size_t at = header_words; at < code.size(); at += code[at] >> 16U)
    instructions.push_back(
        {static_cast<Op>(code[at] & 0xffffU), code.subspan(at + 1, (code[at] >> 16U) - 1)});
  return instructions;
}

inline void append(Words& code, Op op, std::span<const std::uint32_t> operands = {}) {
  code.push_back(static_cast<std::uint32_t>(operands.size() + 1) << 16U |
                 static_cast<std::uint32_t>(op));
  code.insert(code.end(), operands.begin(), operands.end());
}

}  // namespace foveal::vulkan::spirv
