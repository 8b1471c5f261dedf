// Compiles only with shader tools that can build every kernel.
#version 450
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

// clang-format off
spirv_instruction(extensions = ["SPV_VALVE_mixed_float_dot_product"], capabilities = [6912], id = 6916)
float dot2_add(f16vec2 a, f16vec2 b, float sum);
// clang-format on

void main() {
  coopmat<bfloat16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA> tile;
  tile[0] = bfloat16_t(dot2_add(f16vec2(1), f16vec2(1), 1));
}
