// Adds up the partial results of a row's key splits, in a fixed order. The kernel defines
// SPLITS_IN_FLIGHT, which is how many of them a thread fetches at once.

// The threads that share a chunk of a row, and take turns along its splits.
uint reduction_lanes() { return 1u << call.options.reduction_lane_bits; }

ChunkSums sum_own_splits(Row row, uint chunk, uint lane) {
  uint splits = call.sizes.key_splits.value;
  PartialStatistics all_statistics = PartialStatistics(partial_row(call.partial_statistics, row));
  Address all_values = advance(partial_row(call.partial_values, row), chunk, uvec2(32, 0));
  ChunkSums sums = ChunkSums(NO_KEYS, ZERO_CHUNK);
  [[dont_unroll]] for (uint first = lane; first < splits;
                       first += SPLITS_IN_FLIGHT * reduction_lanes()) {
    vec2 statistics[SPLITS_IN_FLIGHT];
    Chunk values[SPLITS_IN_FLIGHT];
    UNROLLED(i, SPLITS_IN_FLIGHT) {
      uint split = min(first + i * reduction_lanes(), splits - 1);
      statistics[i] = all_statistics.at[split];
      PartialValues own = PartialValues(advance(all_values, split, uvec2(VALUE_CHUNKS * 32, 0)));
      values[i] = Chunk(own.at[0], own.at[1]);
    }
    float maximum = sums.statistics.maximum;
    UNROLLED(i, SPLITS_IN_FLIGHT) {
      // Even its maximum would change the rounding, which an invariant batch cannot have.
      if (first + i * reduction_lanes() >= splits) statistics[i] = vec2(LOWEST_FLOAT, 0);
      maximum = max(maximum, statistics[i].x);
    }
    raise_to(maximum, sums);
    UNROLLED(i, SPLITS_IN_FLIGHT) {
      // A split without keys left its values unwritten. Unlike a branch, this lets all loads start.
      bvec4 has_keys = bvec4(statistics[i].y != 0);
      UNROLLED(part, 2) values[i][part] = mix(vec4(0), values[i][part], has_keys);
      add_below(ChunkSums(Statistics(statistics[i].x, statistics[i].y), values[i]), sums);
    }
  }
  return sums;
}
