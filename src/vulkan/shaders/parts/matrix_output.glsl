// Stores the output of a subgroup that has rows of its own.

uint row_in_tile(uint band) { return (own_team() * ROW_BANDS + band) * MATRIX_ROWS + owned_row(); }

// Converts in registers, and stores two blocks at a time, which doubles the runs of bytes.
void store_as_operands(uint band, RowEnding owned) {
  const uint PAIR_CHUNKS = 2 * BLOCK_CHUNKS;
  float row_factors[LANE_ROWS];
  UNROLLED(row, LANE_ROWS)
    row_factors[row] =
        subgroupShuffle(owned.factor, owner_of(matrix_row(row))) * exp2(-WEIGHT_HEADROOM);
  // A lane stores one chunk of a pair, in a row of each half.
  uint chunk_in_pair = gl_SubgroupInvocationID % PAIR_CHUNKS;
  uint first_chunk = own_slice() * VALUE_BLOCKS * BLOCK_CHUNKS + chunk_in_pair;
  Address destinations[2];
  bool is_stored[2], is_padding[2];
  UNROLLED(part, 2) {
    uint owner = owner_of((part * LANES + gl_SubgroupInvocationID) / PAIR_CHUNKS);
    destinations[part] = address_from(subgroupShuffle(unpackUint2x32(owned.destination), owner));
    is_stored[part] = subgroupShuffle(owned.is_stored, owner);
    is_padding[part] = subgroupShuffle(owned.is_padding, owner);
  }

  UNROLLED(block, VALUE_BLOCKS) {
    float held[8];
    UNROLLED(i, 8) {
      float sum = weighted_values[band][block][nibble(SUM_ORDER, i)];
      held[i] = saturated(sum * row_factors[i / LANE_COLUMNS]);
    }
    coopMatStore(left_matrix_of_held(held), exchange, private_block() + block % 2 * BLOCK_CHUNKS,
                 PAIR_CHUNKS, ROW_MAJOR);
    if (block % 2 == 0 && block + 1 < VALUE_BLOCKS) continue;
    subgroupBarrier();
    uint chunk = first_chunk + block / 2 * PAIR_CHUNKS;
    bool exists = chunk < VALUE_CHUNKS && (block % 2 == 1 || chunk_in_pair < BLOCK_CHUNKS);
    UNROLLED(part, 2) {
      uvec4 operands = exchange[private_block() + part * LANES + gl_SubgroupInvocationID];
      if (exists && is_stored[part])
        Vectors(destinations[part]).at[chunk] =
            is_padding[part] ? uvec4(0) : in_cached_order(operands);
    }
    subgroupBarrier();
  }
}

// Blocks are stored from the front and then moved up, and so are bands. That way the code that
// stores them can be a loop, while no index into the matrices varies.
void store_first_band(RowEnding ending) {
  if (LANES_KNOWN != 0 && call.sizes.key_splits.value == 1 && has_operands_as_output()) {
    store_as_operands(0, ending);
    return;
  }
  [[dont_unroll]] for (uint block = 0; block < VALUE_BLOCKS; ++block) {
    write_sums(private_block(), weighted_values[0][0]);
    UNROLLED(later, VALUE_BLOCKS - 1) weighted_values[0][later] = weighted_values[0][later + 1];
    uint chunk = (own_slice() * VALUE_BLOCKS + block) * BLOCK_CHUNKS + owned_chunk();
    store_values(ending, chunk, in_cached_order(read_private_block()) * exp2(-WEIGHT_HEADROOM));
  }
}

void store_rows(Work work) {
  publish_statistics();
  barrier();
  bool is_leader = own_slice() == 0 && owned_chunk() == 0;
  [[dont_unroll]] for (uint band = 0; band < ROW_BANDS; ++band) {
    Statistics statistics = published_statistics(gl_SubgroupID, band, owned_row());
    store_first_band(end_row(work, find_row(work, row_in_tile(band)), statistics, is_leader));
    UNROLLED(later, ROW_BANDS - 1)
      UNROLLED(block, VALUE_BLOCKS)
        weighted_values[later][block] = weighted_values[later + 1][block];
  }
}
