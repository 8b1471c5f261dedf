// Reduces results over disjoint sets of keys, by their log-sum-exps.
//
// Grid: x is a run of tokens, y the head, z the sequence. A thread has one chunk of one row.
// Precision: f32 throughout.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { MergeParameters call; };

#include "parts/softmax_state.glsl"

void main() {
  uvec3 position = gl_WorkGroupID + uvec3(call.origin.x, call.origin.y, call.origin.z);
  uint row_chunks = divide_up(call.value_dim, 8), rows = WORKGROUP_THREADS / row_chunks;
  uint row = gl_LocalInvocationIndex / row_chunks, chunk = gl_LocalInvocationIndex % row_chunks;
  uint sequence = position.z, head = position.y, token = position.x * rows + row;
  if (row >= rows || token >= call.q_length) return;

  Statistics statistics = NO_KEYS;
  Chunk weighted_values = ZERO_CHUNK;
  for (uint index = 0; index < call.part_count; ++index) {
    MergePart part = call.parts[index];
    float lse = load_float(row_address(part.lse, sequence, head, token), FORMAT_F32);
    // The values of a part without keys may be anything. Bits, as a driver may assume finite
    // floats.
    if (floatBitsToUint(lse) == floatBitsToUint(MINUS_INFINITY)) continue;
    vec2 factors = absorb(statistics, Statistics(lse, 1.0));
    Chunk values = load_chunk(row_address(part.values, sequence, head, token),
                              row_format(part.values, call.value_dim), chunk);
    weighted_values = weighted_values * factors.x + values * factors.y;
  }

  store_chunk(row_address(call.result.values, sequence, head, token),
              row_format(call.result.values, call.value_dim), chunk,
              weighted_values * normalizer(statistics));
  if (chunk == 0 && call.result.lse.format != FORMAT_NONE) {
    Word(row_address(call.result.lse, sequence, head, token)).bits =
        floatBitsToUint(log_sum_exp(statistics));
  }
}
