// Multiplies a subgroup's queries by a tile's keys, in steps of channels that share an int8 scale.

const uint SCALE_STEPS = (HEAD_BLOCKS + SCALE_BLOCKS - 1) / SCALE_BLOCKS;

LeftMatrix queries[HEAD_BLOCKS];

// The kernel defines these two. `column` counts the keys that the lane has scores of.
RightMatrix key_matrix(uint channel_block, uint block);
float key_scale(uint step, uint block, uint column);

uint first_channel_of(uint step) {
  return (own_slice() * HEAD_BLOCKS + step * SCALE_BLOCKS) * MATRIX_COLUMNS;
}

void add_scaled_products(uint step, uint block, SumMatrix unscaled) {
  float scales[8];
  UNROLLED(i, 8)
    scales[i] = i < LANE_COLUMNS ? key_scale(step, block, i) : scales[i % LANE_COLUMNS];
  if (LANES_KNOWN == 0) {
    SumMatrix scaled = unscaled * sum_matrix_of(chunk_of(scales));
    if (step > 0) scaled = scaled + products[block];
    products[block] = scaled;
    return;
  }
  UNROLLED(i, 8) {
    uint element = nibble(SUM_ORDER, i);
    products[block][element] =
        fma(unscaled[element], scales[i], step == 0 ? 0 : products[block][element]);
  }
}

// It can weigh the scores of the tile before meanwhile, a block at a time.
void multiply_keys(bool weighs_scores) {
  UNROLLED(step, SCALE_STEPS) {
    SumMatrix sums[KEY_BLOCKS];
    UNROLLED(block, KEY_BLOCKS) sums[block] = SumMatrix(0);
    UNROLLED(in_step, SCALE_BLOCKS) {
      uint channel_block = step * SCALE_BLOCKS + in_step;
      if (channel_block < HEAD_BLOCKS) {
        UNROLLED(block, KEY_BLOCKS) {
          sums[block] =
              coopMatMulAdd(queries[channel_block], key_matrix(channel_block, block), sums[block]);
        }
        UNROLLED(block, KEY_BLOCKS)
          if (weighs_scores && block * HEAD_BLOCKS / KEY_BLOCKS == channel_block)
            weigh_block(block);
      }
    }
    UNROLLED(block, KEY_BLOCKS) {
      if (IS_INT8) {
        add_scaled_products(step, block, sums[block]);
      } else {
        products[block] = sums[block];
      }
    }
  }
}
