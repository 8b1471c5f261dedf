// What every kernel starts with. The build defines one flavour: F16 or BF16 for a matrix kernel,
// SUBGROUPS or DOT2 for a kernel that needs those, and for the others INT64, or PLAIN, which needs
// nothing from a device but buffer addresses. For TRANSPOSED, see matrix_types.glsl.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require

#ifndef FLAVOUR_PLAIN
#extension GL_EXT_shader_explicit_arithmetic_types : require
#endif
#if defined(FLAVOUR_F16) || defined(FLAVOUR_BF16)
#define HAS_MATRICES
#extension GL_KHR_cooperative_matrix : require
#endif
#if defined(HAS_MATRICES) || defined(FLAVOUR_SUBGROUPS)
#define HAS_SUBGROUPS
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#ifdef FLAVOUR_SUBGROUPS
#pragma use_vulkan_memory_model
#endif
#ifdef FLAVOUR_DOT2
#extension GL_EXT_spirv_intrinsics : require
#endif
#ifdef FLAVOUR_BF16
#extension GL_EXT_bfloat16 : require
#endif

#define CONSTANT(id, NAME, name) layout(constant_id = id) const uint NAME = 8;
#include "plan/interface/constants.inc"
#include "plan/interface/parameters.inc"

layout(local_size_x_id = 100) in;  // The same as WORKGROUP_THREADS.

// Register arrays stay in registers only if every loop that indexes them is unrolled.
#define UNROLLED(index, count) [[unroll]] for (uint index = 0; index < (count); ++index)

const float LOG2_E = 1.44269504;
const float LOWEST_FLOAT = -3.40282347e38;
const float SMALLEST_NORMAL = 1.17549435e-38;
#ifdef HAS_MATRICES
#define MINUS_INFINITY uintBitsToFloat(0xff800000u)
#else
// Metal's compiler assumes finite floats, so it would drop a branch that gives a constant -inf.
// The hardware takes it through exp2 and max.
#define MINUS_INFINITY uintBitsToFloat(0xff800000u | call.origin.zero)
#endif

// On the bits, as a driver may assume that floats are finite.
bool is_finite(float value) { return (floatBitsToUint(value) & 0x7f800000u) != 0x7f800000u; }

float add_dot(float sum, vec4 a, vec4 b) {
  return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

uint divide_up(uint dividend, uint divisor) { return (dividend + divisor - 1) / divisor; }

uint divide(uint dividend, Divisor divisor) {
  uint high, low;
  umulExtended(dividend, divisor.multiplier, high, low);
  return (dividend + high) >> divisor.shift;
}

uint divide_up(uint dividend, Divisor divisor) {
  return divide(dividend + divisor.value - 1, divisor);
}
uint remainder(uint dividend, Divisor divisor) {
  return dividend - divide(dividend, divisor) * divisor.value;
}
