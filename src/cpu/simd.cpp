// Highway includes this file, and with it those in simd/, once for each instruction set.
#include "cpu/simd.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <utility>

#include "core/dtype.hpp"
#include "cpu/processor.hpp"

// The loops use nothing that the other x86 targets add. Tiles are arrays of vectors, which the
// vectors of SVE and RISC-V, having no size, cannot be.
#define HWY_DISABLED_TARGETS                                                            \
  (HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | \
   HWY_NEON_BF16 | HWY_RVV)
#if !defined(__x86_64__) && !defined(_M_X64)
#define HWY_COMPILE_ONLY_STATIC  // See supported_targets.
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
// These have to come after it.
#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace foveal::cpu::HWY_NAMESPACE {
namespace {

// clang-format off: each uses those before it.
#include "cpu/simd/vectors.inl"
#include "cpu/simd/formats.inl"
#include "cpu/simd/dequantize.inl"
#include "cpu/simd/products.inl"
#include "cpu/simd/softmax.inl"
#include "cpu/simd/rows.inl"
// clang-format on

Simd functions() {
  return {.name = hwy::TargetName(HWY_TARGET),
          .widen = widen,
          .narrow = narrow,
          .stage = stage,
          .transpose = transpose,
          .dot_rows = dot_rows,
          .combine_stored = combine_stored,
          .combine_staged = combine_staged,
          .modify_scores = modify_scores,
          .classify_mask = classify_mask,
          .update_softmax = update_softmax,
          .scale = scale,
          .blend = blend,
          .add_rectified = add_rectified,
          .apply_gate = apply_gate,
          .normalize = normalize,
          .rotate = rotate,
          .quantize = quantize,
          .find_ranked = find_ranked};
}

}  // namespace
}  // namespace foveal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foveal::cpu {

std::vector<Simd> instruction_sets() {
  std::vector<Simd> sets;
  // The best has the lowest bit.
  for (std::int64_t left = supported_targets() & HWY_TARGETS; left != 0; left &= left - 1) {
    const std::int64_t target = left & -left;
    Simd& simd = sets.emplace_back();
#define FOVEAL_TAKE_IF_TARGET(TARGET, NAMESPACE) \
  if (target == (TARGET)) simd = NAMESPACE::functions();
    HWY_VISIT_TARGETS(FOVEAL_TAKE_IF_TARGET)
  }
  return sets;
}

}  // namespace foveal::cpu
#endif
