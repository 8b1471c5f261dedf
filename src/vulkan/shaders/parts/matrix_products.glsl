// Multiplies a subgroup's queries by a tile's keys, in steps of channels that share a scale.

const uint SCALE_STEPS = (HEAD_BLOCKS + SCALE_BLOCKS - 1) / SCALE_BLOCKS;
const bool ADDS_MINIMA = SCALES_PRODUCTS * (K_FORMAT & FORMAT_HAS_MINIMUM) != 0;

// The kernel defines these three. `column` counts the keys that the lane has scores of.
LeftMatrix query_matrix(uint band, uint channel_block);
RightMatrix key_matrix(uint channel_block, uint block);
vec2 key_scale(uint step, uint block, uint column);  // And minimum.

uint first_channel_of(uint step) {
  return (own_slice() * HEAD_BLOCKS + step * SCALE_BLOCKS) * MATRIX_COLUMNS;
}

// A minimum adds the same to all channels of a step, so it multiplies the sum of the query's.
float query_sums[ROW_BANDS][SCALE_STEPS][LANE_ROWS];

void sum_queries() {
  if (!ADDS_MINIMA) return;
  UNROLLED(band, ROW_BANDS)
    UNROLLED(step, SCALE_STEPS) {
      SumMatrix sums = SumMatrix(0);
      UNROLLED(in_step, SCALE_BLOCKS)
        sums = coopMatMulAdd(query_matrix(band, step * SCALE_BLOCKS + in_step),
                             RightMatrix(Operand(1)), sums);
      if (LANES_KNOWN == 0) {
        write_sums(private_block(), sums);
        query_sums[band][step][0] = read_private_block()[0].x;
      } else {
        UNROLLED(row, LANE_ROWS) query_sums[band][step][row] = sums[sum_element(row, 0)];
      }
    }
}

void add_scaled_products(uint step, uint band, uint block, SumMatrix unscaled) {
  float scales[8], minima[8];
  UNROLLED(i, 8) {
    vec2 own = i < LANE_COLUMNS ? key_scale(step, block, i)
                                : vec2(scales[i % LANE_COLUMNS], minima[i % LANE_COLUMNS]);
    scales[i] = own.x;
    minima[i] = own.y;
  }
  if (LANES_KNOWN == 0) {
    SumMatrix scaled = unscaled * sum_matrix_of(chunk_of(scales));
    if (ADDS_MINIMA) scaled = scaled + sum_matrix_of(chunk_of(minima) * query_sums[band][step][0]);
    if (step > 0) scaled = scaled + products[band][block];
    products[band][block] = scaled;
    return;
  }
  UNROLLED(i, 8) {
    uint element = nibble(SUM_ORDER, i);
    float sum = step == 0 ? 0 : products[band][block][element];
    if (ADDS_MINIMA) sum = fma(query_sums[band][step][i / LANE_COLUMNS], minima[i], sum);
    products[band][block][element] = fma(unscaled[element], scales[i], sum);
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
      if (SCALES_PRODUCTS != 0) {
        add_scaled_products(step, band, first_block + block, sums[band][block]);
      } else {
        products[band][first_block + block] = sums[band][block];
      }
    }
}

void multiply_keys() {
  // Scales need sums beside the products, and a tall tile has registers for one block of them.
  const uint BLOCKS_AT_ONCE = SCALES_PRODUCTS != 0 && ROW_BANDS > 1 ? 1 : KEY_BLOCKS;
  UNROLLED(round, KEY_BLOCKS / BLOCKS_AT_ONCE)
    UNROLLED(step, SCALE_STEPS) multiply_step(step, round * BLOCKS_AT_ONCE, BLOCKS_AT_ONCE);
}
