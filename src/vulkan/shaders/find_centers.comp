// Each channel's median over the first keys of a sequence; see core/find_centers.hpp.
//
// Grid: x is the KV head, y a run of channels with a thread for each, z the sequence.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { CenterParameters call; };

uint load_count(NumbersView counts, uint sequence) {
  return InputWord(advance(address_from(counts.address), sequence, counts.sequence_stride)).bits;
}

void main() {
  uvec3 position = gl_WorkGroupID + uvec3(call.origin.x, call.origin.y, call.origin.z);
  uint head = position.x, sequence = position.z;
  uint channel = position.y * WORKGROUP_THREADS + gl_LocalInvocationIndex;
  uint tokens = call.options.tokens;
  if ((call.options.flags & HAS_Q_LENGTHS) != 0)
    tokens = min(load_count(call.q_lengths, sequence), tokens);
  if (channel >= call.options.channels || load_count(call.kv_lengths, sequence) != tokens) return;

  float sorted[CENTER_SAMPLES];
  uint count = 0;
  for (uint token = 0; token < min(tokens, CENTER_SAMPLES); ++token) {
    Address key = row_address(call.new_keys, sequence, head, token);
    float value = load_float(advance(key, channel, call.new_keys.channel_stride), FORMAT_F32);
    if (!is_finite(value)) continue;
    uint place = count++;
    for (; place > 0 && sorted[place - 1] > value; --place) sorted[place] = sorted[place - 1];
    sorted[place] = value;
  }
  float median = count == 0 ? 0 : 0.5 * sorted[(count - 1) / 2] + 0.5 * sorted[count / 2];
  Address center = head_address(call.centers, sequence, head);
  Word(advance(center, channel, call.centers.channel_stride)).bits = floatBitsToUint(median);
}
