// Stores the output of a subgroup that has rows of its own.

uint row_in_tile(uint row_block) {
  return (own_team() * ROW_BLOCKS + row_block) * MATRIX_ROWS + owned_row();
}

#ifndef TRANSPOSED
// Blocks are stored in runs, as long as the subgroup's region has room for. An odd pitch spares
// the longer ones conflicts between banks.
const bool HAS_LONG_RUNS = REGION_VECTORS >= MATRIX_ROWS * (4 * BLOCK_CHUNKS + 1);
const uint RUN_BLOCKS = HAS_LONG_RUNS ? 4 : 2;
const uint RUN_CHUNKS = RUN_BLOCKS * BLOCK_CHUNKS;
const uint RUN_PITCH = HAS_LONG_RUNS ? RUN_CHUNKS + 1 : RUN_CHUNKS;

// Converts in registers. Of each run, a lane stores one chunk in each of RUN_BLOCKS rows.
void store_first_row_block_as_operands(RowEpilogue owned) {
  float row_factors[LANE_ROWS];
  UNROLLED(row, LANE_ROWS)
    row_factors[row] =
        subgroupShuffle(owned.factor, owner_of(matrix_row(row))) * exp2(-WEIGHT_HEADROOM);
  uint chunk_in_run = gl_SubgroupInvocationID % RUN_CHUNKS;
  uint first_chunk = own_slice() * VALUE_BLOCKS * BLOCK_CHUNKS + chunk_in_run;
  uint region = region_of(gl_SubgroupID), staged_at[RUN_BLOCKS];
  Address destinations[RUN_BLOCKS];
  bool is_stored[RUN_BLOCKS], is_padding[RUN_BLOCKS];
  UNROLLED(part, RUN_BLOCKS) {
    uint row = part * (LANES / RUN_CHUNKS) + gl_SubgroupInvocationID / RUN_CHUNKS;
    staged_at[part] = region + row * RUN_PITCH + chunk_in_run;
    Address start = address_from(subgroupShuffle(unpackUint2x32(owned.destination), owner_of(row)));
    destinations[part] = advance(start, first_chunk, uvec2(16, 0));
    is_stored[part] = subgroupShuffle(owned.is_stored, owner_of(row));
    is_padding[part] = subgroupShuffle(owned.is_padding, owner_of(row));
  }

  UNROLLED(block, VALUE_BLOCKS) {
    float held[8];
    UNROLLED(i, 8) {
      float sum = weighted_values[0][block][nibble(SUM_ORDER, i)];
      held[i] = saturated(sum * row_factors[i / LANE_COLUMNS]);
    }
    uint in_run = block % RUN_BLOCKS, run_start = (block - in_run) * BLOCK_CHUNKS;
    coopMatStore(left_matrix_of_held(held, held), exchange, region + in_run * BLOCK_CHUNKS,
                 RUN_PITCH, ROW_MAJOR);
    if (in_run + 1 < RUN_BLOCKS && block + 1 < VALUE_BLOCKS) continue;
    subgroupBarrier();
    uvec4 operands[RUN_BLOCKS];
    UNROLLED(part, RUN_BLOCKS) operands[part] = exchange[staged_at[part]];
    subgroupBarrier();
    bool exists =
        first_chunk + run_start < VALUE_CHUNKS && chunk_in_run < (in_run + 1) * BLOCK_CHUNKS;
    UNROLLED(part, RUN_BLOCKS) {
      if (exists && is_stored[part])
        Vectors(destinations[part]).at[run_start] =
            is_padding[part] ? uvec4(0) : in_order_of(V_FORMAT, operands[part]);
    }
  }
}
#endif

// Partial results and f32 outputs need no conversion, so each lane stores the pairs that it holds.
void store_first_row_block_as_floats(RowEpilogue owned) {
  uint first_channel = own_slice() * VALUE_BLOCKS * MATRIX_COLUMNS;
  UNROLLED(row, LANE_ROWS) {
    uint owner = owner_of(matrix_row(row));
    float factor = subgroupShuffle(owned.factor, owner) * exp2(-WEIGHT_HEADROOM);
    Address start = address_from(subgroupShuffle(unpackUint2x32(owned.destination), owner));
    Quants pairs = Quants(advance(start, first_channel + key_of(0, 0), uvec2(4, 0)));
    bool is_stored = subgroupShuffle(owned.is_stored, owner);
    bool is_padding = subgroupShuffle(owned.is_padding, owner);
    UNROLLED(block, VALUE_BLOCKS)
      UNROLLED(pair, LANE_COLUMNS / 2) {
        vec2 sums = vec2(weighted_values[0][block][sum_element(row, 2 * pair)],
                         weighted_values[0][block][sum_element(row, 2 * pair + 1)]);
        uint step = block * MATRIX_COLUMNS + element_cell(SUM_LAYOUT, sum_element(0, 2 * pair));
        bool exists = PADDED_VALUE_DIM == 8 * VALUE_CHUNKS ||
                      first_channel + key_of(block, 2 * pair) < 8 * VALUE_CHUNKS;
        if (exists && is_stored)
          pairs.at[step / 2] = is_padding ? uvec2(0) : floatBitsToUint(sums * factor);
      }
  }
}

// Blocks are stored from the front and then moved up, and so are row blocks. That way the code that
// stores them can be a loop, while no index into the matrices varies.
void store_first_row_block(RowEpilogue epilogue) {
#ifndef TRANSPOSED
  if (LANES_KNOWN != 0 && call.sizes.key_splits.value == 1 && has_operands_as_output()) {
    store_first_row_block_as_operands(epilogue);
    return;
  }
#endif
  bool has_floats_as_output = OUT_FORMAT == FORMAT_F32 && OUT_VECTORIZED != 0 && !has(HAS_GATE);
  if (LANES_KNOWN != 0 && !is_quantized(V_FORMAT) && holds_column_pairs() &&
      (call.sizes.key_splits.value > 1 || has_floats_as_output)) {
    store_first_row_block_as_floats(epilogue);
    return;
  }
  [[dont_unroll]] for (uint block = 0; block < VALUE_BLOCKS; ++block) {
    write_sums(private_block(), weighted_values[0][0]);
    UNROLLED(later, VALUE_BLOCKS - 1) weighted_values[0][later] = weighted_values[0][later + 1];
    uint chunk = (own_slice() * VALUE_BLOCKS + block) * BLOCK_CHUNKS + owned_chunk();
    store_values(epilogue, chunk,
                 in_order_of(V_FORMAT, read_private_block()) * exp2(-WEIGHT_HEADROOM));
  }
}

void store_rows(Work work) {
  publish_statistics();
  barrier();
  bool is_leader = own_slice() == 0 && owned_chunk() == 0;
  [[dont_unroll]] for (uint row_block = 0; row_block < ROW_BLOCKS; ++row_block) {
    Statistics statistics = published_statistics(gl_SubgroupID, row_block, owned_row());
    store_first_row_block(
        start_epilogue(work, find_row(work, row_in_tile(row_block)), statistics, is_leader));
    UNROLLED(later, ROW_BLOCKS - 1)
      UNROLLED(block, VALUE_BLOCKS)
        weighted_values[later][block] = weighted_values[later + 1][block];
  }
}
