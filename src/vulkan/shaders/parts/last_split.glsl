// Lets the last split of a tile to finish reduce them all, which saves a short call a second pass.
// No workgroup waits for another, and which one is last changes no bit.

const uint SPLITS_IN_FLIGHT = FUSED_REDUCTION_FETCHES;

#include "splits.glsl"

// Whoever comes last leaves the tile's counter at zero again, for the next run.
bool is_last_to_finish() {
  uvec3 position = gl_WorkGroupID;
  uint tile = (position.z * call.sizes.row_tiles + divide(position.y, call.sizes.key_splits)) *
                  gl_NumWorkGroups.x +
              position.x;
  Word counter = Word(advance(address_from(call.counters.address), tile, uvec2(4, 0)));
  const int MEMORY = gl_StorageSemanticsBuffer | gl_StorageSemanticsShared;
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, MEMORY, gl_SemanticsAcquireRelease);
  if (gl_LocalInvocationIndex == 0) {
    uint finished = atomicAdd(counter.bits, 1u, gl_ScopeDevice, gl_StorageSemanticsBuffer,
                              gl_SemanticsAcquireRelease) +
                    1;
    bool is_last = finished == call.sizes.key_splits.value;
    if (is_last) atomicStore(counter.bits, 0u, gl_ScopeDevice, 0, gl_SemanticsRelaxed);
    exchange[0].x = uint(is_last);
  }
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, MEMORY, gl_SemanticsAcquireRelease);
  return in_common(exchange[0].x) != 0;
}

// The lanes that share a chunk are neighbours in a subgroup.
void add_other_lanes(inout ChunkSums sums) {
  float maximum = sums.statistics.maximum;
  [[dont_unroll]] for (uint distance = 1; distance < reduction_lanes(); distance *= 2)
    maximum = max(maximum, subgroupShuffleXor(maximum, distance));
  raise_to(maximum, sums);
  [[dont_unroll]] for (uint distance = 1; distance < reduction_lanes(); distance *= 2) {
    sums.statistics.sum += subgroupShuffleXor(sums.statistics.sum, distance);
    UNROLLED(part, 2) sums.values[part] += subgroupShuffleXor(sums.values[part], distance);
  }
}

void reduce_splits_if_last(Work work) {
  if (!has(REDUCES_OWN_SPLITS) || !is_last_to_finish()) return;
  uint lane_bits = call.options.reduction_lane_bits, thread = subgroup_major_index();
  uint lane = thread & (reduction_lanes() - 1), chunks = stored_rows(work) * VALUE_CHUNKS;
  [[dont_unroll]] for (uint first = 0; first < chunks; first += WORKGROUP_THREADS >> lane_bits) {
    uint place = first + (thread >> lane_bits), chunk = place % VALUE_CHUNKS;
    Row row = find_row(work, place / VALUE_CHUNKS);
    bool has_row = place < chunks && row.exists;
    ChunkSums sums = ChunkSums(NO_KEYS, ZERO_CHUNK);
    if (has_row) sums = sum_own_splits(row, chunk, lane);
    add_other_lanes(sums);
    if (has_row && lane == 0)
      store_chunk_of_row(start_whole_epilogue(row, sums.statistics, chunk == 0), chunk,
                         sums.values);
  }
}
