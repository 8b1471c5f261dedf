// Stores a subgroup's rows of the output, from its matrices.

// The usual output has the format of the operands, and needs nothing but a factor for each row.
bool stores_operands() {
  return LANES_KNOWN != 0 && call.sizes.key_splits.value == 1 && !has(HAS_GATE) &&
         call.destination.vectorized != 0 && call.destination.format == OPERAND_FORMAT;
}

// Rounded weights can take a mean of the largest f16 past it. Unlike clamp, this keeps a NaN.
float saturated(float value) {
  const float LARGEST_F16 = 65504;
  if (OPERAND_FORMAT != FORMAT_F16) return value;
  uint limit_bits = floatBitsToUint(LARGEST_F16) | (floatBitsToUint(value) & 0x80000000u);
  return mix(value, uintBitsToFloat(limit_bits), abs(value) > LARGEST_F16);
}

// Converts in registers, and stores two blocks at a time, which doubles the runs of bytes.
void store_as_operands(RowEnding owned) {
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
    UNROLLED(i, 8)
      held[i] =
          saturated(weighted_values[block][nibble(SUM_ORDER, i)] * row_factors[i / LANE_COLUMNS]);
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

void store_rows(Work work, Row row) {
  publish_statistics();
  barrier();
  bool is_leader = own_slice() == 0 && owned_chunk() == 0;
  RowEnding ending = end_row(work, row, owned_statistics(gl_SubgroupID), is_leader);
  if (stores_operands()) {
    store_as_operands(ending);
    return;
  }
  [[dont_unroll]] for (uint block = 0; block < VALUE_BLOCKS; ++block) {
    pop_weighted_values(private_block(), 1);
    uint chunk = (own_slice() * VALUE_BLOCKS + block) * BLOCK_CHUNKS + owned_chunk();
    store_values(ending, chunk, in_cached_order(read_private_block()) * exp2(-WEIGHT_HEADROOM));
  }
}
