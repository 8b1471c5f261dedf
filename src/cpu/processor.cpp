#include "cpu/processor.hpp"

#include <hwy/detect_targets.h>
#include <hwy/x86_cpuid.h>

#include <algorithm>
#include <array>
#include <bit>
#include <initializer_list>

namespace foveal::cpu {

#if HWY_ARCH_X86
namespace {

using Registers = std::array<std::uint32_t, 4>;  // EAX to EDX.
constexpr std::uint32_t extended_leaves = 0x8000'0000;

// Zeros for a leaf that the processor lacks.
Registers cpuid(std::uint32_t leaf) {
  Registers registers{};
  hwy::x86::Cpuid(leaf & extended_leaves, 0, registers.data());
  if (registers[0] < leaf) return {};
  hwy::x86::Cpuid(leaf, 0, registers.data());
  return registers;
}

bool has_bits(std::uint32_t word, std::initializer_list<unsigned> bits) {
  return std::ranges::all_of(bits, [&](unsigned bit) { return (word >> bit & 1U) != 0; });
}

// Those that the system keeps when it switches threads.
std::uint32_t saved_registers() {
#ifdef _MSC_VER
  return static_cast<std::uint32_t>(_xgetbv(0));
#else
  std::uint32_t low = 0;  // NOLINT(misc-const-correctness): the instruction writes it.
  __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
#endif
}

}  // namespace

std::string processor_name() {
  const std::array<Registers, 4> words{cpuid(extended_leaves + 2), cpuid(extended_leaves + 3),
                                       cpuid(extended_leaves + 4), Registers{}};
  const std::string name = std::bit_cast<std::array<char, sizeof words>>(words).data();
  return name.empty() ? "CPU" : name.substr(0, name.find_last_not_of(' ') + 1);
}

// Each target needs all that Highway lets the compiler use for it.
std::int64_t supported_targets() {
  const std::uint32_t basic = cpuid(1)[2];
  const std::uint32_t later = cpuid(7)[1];
  std::int64_t targets = HWY_SCALAR | HWY_EMU128 | HWY_SSE2;
  // SSE3, PCLMULQDQ, SSSE3, SSE4.1, SSE4.2, POPCNT and AES.
  if (!has_bits(basic, {0, 1, 9, 19, 20, 23, 25})) return targets;
  targets |= HWY_SSE4;
  // FMA, XSAVE, AVX and F16C; BMI1, AVX2 and BMI2; XMM and YMM.
  if (!has_bits(basic, {12, 27, 28, 29}) || !has_bits(later, {3, 5, 8}) ||
      !has_bits(saved_registers(), {1, 2}))
    return targets;
  targets |= HWY_AVX2;
  // AVX-512 F, DQ, CD, BW and VL; the masks and both parts of ZMM.
  const bool has_avx512 =
      has_bits(later, {16, 17, 28, 30, 31}) && has_bits(saved_registers(), {5, 6, 7});
  return has_avx512 ? targets | HWY_AVX3 : targets;
}
#else
std::string processor_name() { return "CPU"; }

// The loops gain nothing from what NEON's later targets add, and all 64-bit Arm has the first.
std::int64_t supported_targets() { return HWY_STATIC_TARGET; }
#endif

}  // namespace foveal::cpu
