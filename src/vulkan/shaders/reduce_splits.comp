// Reduces the partial results of a row's key splits, in a fixed order, and finishes the row.
//
// Grid: x is a run of heads, y the token, z the sequence, unless packed. A thread has one
// chunk of one row, and shares its splits with a few others: a decode step is short, so latency is
// what counts. Precision: f32 throughout.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/work.glsl"

#include "parts/dequantize.glsl"
#include "parts/epilogue.glsl"

const uint SPLITS_IN_FLIGHT = REDUCTION_PASS_FETCHES;

#include "parts/splits.glsl"

// [0]: statistics, [1] and [2]: weighted values, each for every thread.
shared vec4 exchange[EXCHANGE_VECTORS];

// A tree over the lanes, whose number is a power of two; lane 0 ends with the whole.
void add_other_lanes(uint lane, inout ChunkSums sums) {
  uint thread = gl_LocalInvocationIndex;
  for (uint distance = reduction_lanes() / 2; distance > 0; distance /= 2) {
    if (lane >= distance && lane < 2 * distance) {
      exchange[thread] = vec4(sums.statistics.maximum, sums.statistics.sum, 0, 0);
      UNROLLED(part, 2) exchange[(part + 1) * WORKGROUP_THREADS + thread] = sums.values[part];
    }
    barrier();
    uint other = thread + distance * VALUE_CHUNKS;
    if (lane < distance && other < WORKGROUP_THREADS) {
      vec2 factors = absorb(sums.statistics, Statistics(exchange[other].x, exchange[other].y));
      Chunk values =
          Chunk(exchange[WORKGROUP_THREADS + other], exchange[2 * WORKGROUP_THREADS + other]);
      sums.values = sums.values * factors.x + values * factors.y;
    }
  }
}

Row find_reduced_row(uvec3 position, uint head) {
  Sequence sequence = find_queries_at(position);
  if (has(HAS_ALIBI)) find_keys(sequence);
  return row_at(position, sequence, head);
}

void main() {
  uvec3 position = grid_position();
  uint lane_bits = call.options.reduction_lane_bits,
       rows = WORKGROUP_THREADS / VALUE_CHUNKS >> lane_bits;
  uint chunk = gl_LocalInvocationIndex % VALUE_CHUNKS,
       slot = gl_LocalInvocationIndex / VALUE_CHUNKS;
  uint lane = slot & (reduction_lanes() - 1), head = position.x * rows + (slot >> lane_bits);
  Row row = find_reduced_row(position, head);
  bool has_row = slot >> lane_bits < rows && head < call.sizes.q_heads && row.exists;

  ChunkSums sums = ChunkSums(NO_KEYS, ZERO_CHUNK);
  if (has_row) sums = sum_own_splits(row, chunk, lane);
  add_other_lanes(lane, sums);
  if (has_row && lane == 0)
    store_values(start_whole_epilogue(row, sums.statistics, chunk == 0), chunk, sums.values);
}
