#include "arithmetic.hpp"

#include <array>
#include <string_view>

namespace foveal::vulkan {

spirv::Words with_truncation(std::span<const std::uint32_t> code) {
  constexpr std::uint32_t capability = 4468;
  constexpr std::uint32_t mode = 4463;
  spirv::Words result(code.begin(), code.begin() + spirv::header_words);
  spirv::append(result, spirv::Op::capability, std::array{capability});
  for (const auto& [op, operands] : spirv::instructions_of(code)) {
    spirv::append(result, op, operands);
    if (op == spirv::Op::entry_point)
      spirv::append(result, spirv::Op::execution_mode, std::array{operands[1], mode, 16U});
  }
  return result;
}

// OpQuantizeToF16 flushes subnormals, so one follows each UnpackHalf2x16.
spirv::Words with_flushing(std::span<const std::uint32_t> code) {
  constexpr auto extended = static_cast<spirv::Op>(12);
  constexpr auto quantize = static_cast<spirv::Op>(116);
  constexpr std::uint32_t unpack_half = 62;
  spirv::Words result(code.begin(), code.begin() + spirv::header_words);
  for (const auto& [op, operands] : spirv::instructions_of(code)) {
    if (op != extended || operands[3] != unpack_half) {
      spirv::append(result, op, operands);
      continue;
    }
    const spirv::Id unpacked = result[spirv::id_bound_word]++;
    spirv::append(result, op,
                  std::array{operands[0], unpacked, operands[2], unpack_half, operands[4]});
    spirv::append(result, quantize, std::array{operands[0], operands[1], unpacked});
  }
  return result;
}

spirv::Words with_plain_dot2(std::span<const std::uint32_t> code) {
  using spirv::Id;
  using spirv::Op;
  constexpr auto extension = static_cast<Op>(10);
  constexpr auto type_float = static_cast<Op>(22);
  constexpr auto extract = static_cast<Op>(81);
  constexpr auto convert = static_cast<Op>(115);
  constexpr auto add = static_cast<Op>(129);
  constexpr auto multiply = static_cast<Op>(133);
  constexpr auto dot2 = static_cast<Op>(6916);
  constexpr std::uint32_t dot2_capability = 6912;
  spirv::Words result(code.begin(), code.begin() + spirv::header_words);
  const auto emit = [&](Op op, Id type, auto... operands) {
    const Id id = result[spirv::id_bound_word]++;
    spirv::append(result, op, std::array<Id, 2 + sizeof...(operands)>{type, id, operands...});
    return id;
  };
  Id f16 = 0;
  for (const auto& [op, operands] : spirv::instructions_of(code)) {
    if (op == type_float && operands[1] == 16) f16 = operands[0];
    if (op == Op::capability && operands[0] == dot2_capability) continue;
    if (op == extension &&
        std::string_view(reinterpret_cast<const char*>(operands.data())).starts_with("SPV_VALVE"))
      continue;
    if (op != dot2) {
      spirv::append(result, op, operands);
      continue;
    }
    const Id f32 = operands[0];
    std::array<Id, 2> products{};
    for (Id term = 0; term < 2; ++term) {
      const Id a = emit(convert, f32, emit(extract, f16, operands[2], term));
      const Id b = emit(convert, f32, emit(extract, f16, operands[3], term));
      products.at(term) = emit(multiply, f32, a, b);
    }
    const Id both = emit(add, f32, products[0], products[1]);
    spirv::append(result, add, std::array{f32, operands[1], both, operands[4]});
  }
  return result;
}

}  // namespace foveal::vulkan
