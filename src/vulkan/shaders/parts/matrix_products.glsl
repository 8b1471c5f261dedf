// Multiplies a subgroup's queries by a tile's keys, in steps of channels that share an int8 scale.

const uint SCALE_STEPS = (HEAD_BLOCKS + SCALE_BLOCKS - 1) / SCALE_BLOCKS;

// The kernel defines these three. `column` counts the keys that the lane has scores of.
LeftMatrix query_matrix(uint band, uint channel_block);
RightMatrix key_matrix(uint channel_block, uint block);
float key_scale(uint step, uint block, uint column);

uint first_channel_of(uint step) {
  return (own_slice() * HEAD_BLOCKS + step * SCALE_BLOCKS) * MATRIX_COLUMNS;
}

void add_scaled_products(uint step, uint band, uint block, SumMatrix unscaled) {
  float scales[8];
  UNROLLED(i, 8)
    scales[i] = i < LANE_COLUMNS ? key_scale(step, block, i) : scales[i % LANE_COLUMNS];
  if (LANES_KNOWN == 0) {
    SumMatrix scaled = unscaled * sum_matrix_of(chunk_of(scales));
    if (step > 0) scaled = scaled + products[band][block];
    products[band][block] = scaled;
    return;
  }
  UNROLLED(i, 8) {
    uint element = nibble(SUM_ORDER, i);
    products[band][block][element] =
        fma(unscaled[element], scales[i], step == 0 ? 0 : products[band][block][element]);
  }
}

void multiply_step(uint step, uint first_block, uint blocks) {
  SumMatrix sums[ROW_BANDS][KEY_BLOCKS];
  UNROLLED(band, ROW_BANDS)
    UNROLLED(block, blocks) sums[band][block] = SumMatrix(0);
  UNROLLED(in_step, SCALE_BLOCKS) {
    uint channel_block = step * SCALE_BLOCKS + in_step;
    if (channel_block < HEAD_BLOCKS) {
      LeftMatrix queries[ROW_BANDS];
      UNROLLED(band, ROW_BANDS) queries[band] = query_matrix(band, channel_block);
      UNROLLED(block, blocks) {
        RightMatrix keys = key_matrix(channel_block, first_block + block);
        UNROLLED(band, ROW_BANDS)
          sums[band][block] = coopMatMulAdd(queries[band], keys, sums[band][block]);
      }
    }
  }
  UNROLLED(band, ROW_BANDS)
    UNROLLED(block, blocks) {
      if (IS_INT8) {
        add_scaled_products(step, band, first_block + block, sums[band][block]);
      } else {
        products[band][first_block + block] = sums[band][block];
      }
    }
}

void multiply_keys() {
  // int8 needs sums beside the products, and a tall tile has registers for one block of them.
  const uint BLOCKS_AT_ONCE = IS_INT8 && ROW_BANDS > 1 ? 1 : KEY_BLOCKS;
  UNROLLED(round, KEY_BLOCKS / BLOCKS_AT_ONCE)
    UNROLLED(step, SCALE_STEPS) multiply_step(step, round * BLOCKS_AT_ONCE, BLOCKS_AT_ONCE);
}
