#include "vulkan/shader_code.hpp"

#include <algorithm>
#include <initializer_list>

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

}  // namespace

std::span<const std::uint32_t> shader_code(plan::Shader shader, Flavour flavour) {
  return std::ranges::find_if(modules,
                              [&](const Module& module) {
                                return module.shader == shader && module.flavour == flavour;
                              })
      ->code;
}

std::vector<std::uint32_t> without_unrolling(std::span<const std::uint32_t> code) {
  constexpr std::size_t header_words = 5;
  constexpr std::uint32_t op_loop_merge = 246;
  constexpr std::size_t loop_control_word = 3;
  constexpr std::uint32_t unroll = 1;
  constexpr std::uint32_t dont_unroll = 2;
  std::vector<std::uint32_t> words(code.begin(), code.end());
  // An instruction's first word holds its length above its opcode.
  for (std::size_t at = header_words; at < words.size(); at += words[at] >> 16U) {
    if ((words[at] & 0xffffU) == op_loop_merge && words[at + loop_control_word] == unroll) {
      words[at + loop_control_word] = dont_unroll;
    }
  }
  return words;
}

}  // namespace foveal::vulkan
