// Joins the partial results of a row's key splits, in a fixed order, and finishes the row.
//
// Grid: x is a run of heads, y the token, z the batch entry, unless packed. A thread has one chunk
// of one row, and shares its splits with a few others: a decode step is short, so latency is what
// counts. Precision: f32 throughout.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/work.glsl"

#include "parts/epilogue.glsl"

const uint FETCHES_IN_FLIGHT = 4;

// [0]: statistics, [1] and [2]: weighted values, each for every thread.
shared vec4 exchange[EXCHANGE_VECTORS];

Statistics statistics = NO_KEYS;
Chunk weighted_values = ZERO_CHUNK;

// A split without keys has left its values unwritten. Choosing, not branching, lets all loads
// start.
void absorb_split(Statistics split, Chunk values) {
  vec2 factors = absorb(statistics, split);
  bvec4 has_keys = bvec4(split.sum != 0);
  values = Chunk(mix(vec4(0), values[0], has_keys), mix(vec4(0), values[1], has_keys));
  weighted_values = weighted_values * factors.x + values * factors.y;
}

void absorb_own_splits(Row row, uint chunk, uint lane) {
  uint splits = call.sizes.key_splits.value, lanes = 1u << call.options.join_lane_bits;
  [[dont_unroll]] for (uint first = lane; first < splits; first += FETCHES_IN_FLIGHT * lanes) {
    vec2 pairs[FETCHES_IN_FLIGHT];
    Chunk values[FETCHES_IN_FLIGHT];
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      uint split = min(first + i * lanes, splits - 1);
      pairs[i] = StoredStatistics(partial_address(call.partial_statistics, row, split)).pair;
      values[i] =
          load_chunk(partial_address(call.partial_values, row, split), partial_format(), chunk);
    }
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      // Even its maximum would change the rounding, which an invariant batch cannot have.
      bool exists = first + i * lanes < splits;
      absorb_split(exists ? Statistics(pairs[i].x, pairs[i].y) : NO_KEYS, values[i]);
    }
  }
}

// A tree over the lanes, whose number is a power of two; lane 0 ends with the whole.
void absorb_other_lanes(uint lane) {
  uint thread = gl_LocalInvocationIndex;
  for (uint distance = 1u << call.options.join_lane_bits >> 1; distance > 0; distance /= 2) {
    if (lane >= distance && lane < 2 * distance) {
      exchange[thread] = vec4(statistics.maximum, statistics.sum, 0, 0);
      UNROLLED(part, 2) exchange[(part + 1) * WORKGROUP_THREADS + thread] = weighted_values[part];
    }
    barrier();
    uint other = thread + distance * VALUE_CHUNKS;
    if (lane < distance && other < WORKGROUP_THREADS) {
      absorb_split(
          Statistics(exchange[other].x, exchange[other].y),
          Chunk(exchange[WORKGROUP_THREADS + other], exchange[2 * WORKGROUP_THREADS + other]));
    }
  }
}

Row find_joined_row(uvec3 position, uint head) {
  Entry entry = find_queries(has_packed_grid() ? entry_at(TOKEN_PLACES, position.y) : position.z);
  if (has(HAS_ALIBI)) find_keys(entry);
  return row_of(entry, head, has_packed_grid() ? position.y - entry.first_token : position.y);
}

void main() {
  uvec3 position = grid_position();
  uint lane_bits = call.options.join_lane_bits,
       rows = WORKGROUP_THREADS / VALUE_CHUNKS >> lane_bits;
  uint chunk = gl_LocalInvocationIndex % VALUE_CHUNKS,
       slot = gl_LocalInvocationIndex / VALUE_CHUNKS;
  uint lane = slot & ((1u << lane_bits) - 1), head = position.x * rows + (slot >> lane_bits);
  Row row = find_joined_row(position, head);
  bool has_row = slot >> lane_bits < rows && head < call.sizes.q_heads && row.exists;

  if (has_row) absorb_own_splits(row, chunk, lane);
  absorb_other_lanes(lane);
  if (has_row && lane == 0)
    store_values(end_whole_row(row, statistics, chunk == 0), chunk, weighted_values);
}
