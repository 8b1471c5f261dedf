// Derives lengths and positions from those of a layer; see core/recount.hpp.
//
// Grid: x is a run of numbers, with a thread for each; y is the count.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { RecountParameters call; };

void main() {
  Count count = call.counts[gl_WorkGroupID.y + call.origin.y];
  uint index = (gl_WorkGroupID.x + call.origin.x) * WORKGROUP_THREADS + gl_LocalInvocationIndex;
  if (index >= count.size) return;
  uint sequence = divide(index, count.tokens), token = remainder(index, count.tokens);

  Address source = row_address(count.source, sequence, 0, token);
  int value = int(InputWord(source).bits);
  bool is_valid = value >= count.least_valid && value <= count.most_valid;
  if (count.source.format == FORMAT_I64)
    is_valid = is_valid && int(InputWord(advance(source, 1, uvec2(4, 0))).bits) == value >> 31;
  value = clamp(value + count.addend + int(token) * count.step, count.least_kept, count.most_kept);
  Word(row_address(count.destination, sequence, 0, token)).bits = uint(is_valid ? value : -1);
}
