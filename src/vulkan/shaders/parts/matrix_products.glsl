// Multiplies a subgroup's queries by a tile's keys, in steps of channels that share a scale.
//
// K's scales are applied by Horner's rule, which needs no second set of sums. During a step the
// products count in units of its scale, and a factor then takes them to those of the next step.

const uint SCALE_STEPS = (HEAD_BLOCKS + SCALE_BLOCKS - 1) / SCALE_BLOCKS;
const bool ADDS_MINIMA = SCALES_PRODUCTS * (K_FORMAT & FORMAT_HAS_MINIMUM) != 0;

// The kernel defines these three. `column` counts the keys that the lane has scores of.
LeftMatrix query_matrix(uint row_block, uint channel_block);
RightMatrix key_matrix(uint channel_block, uint block);
vec2 key_factors(uint step, uint block, uint column);  // From step_factors.

uint first_channel_of(uint slice, uint step) {
  return (slice * HEAD_BLOCKS + step * SCALE_BLOCKS) * MATRIX_COLUMNS;
}

// Zero is no unit. What stands in for it is 2^36 times smaller than any other f16.
float scale_as_unit(uint bits) {
  float scale = widen_element(bits, FORMAT_F16);
  return scale == 0 ? exp2(-60.0) : scale;
}

// A step's scale and minimum, given as f16, in the next step's unit.
vec2 step_factors(uint step, uvec2 own, uint next_scale) {
  vec2 factors = vec2(scale_as_unit(own.x), widen_element(own.y, FORMAT_F16));
  return step + 1 < SCALE_STEPS ? factors / scale_as_unit(next_scale) : factors;
}

// A minimum adds the same to all channels of a step, so it multiplies the sum of the query's.
float query_sums[ROW_BLOCKS][SCALE_STEPS][LANE_ROWS];

void sum_queries() {
  if (!ADDS_MINIMA) return;
  UNROLLED(row_block, ROW_BLOCKS)
    UNROLLED(step, SCALE_STEPS) {
      SumMatrix sums = ZERO_SUMS;
      EACH_LEFT_MATRIX(in_step, SCALE_BLOCKS)
        sums =
            multiply_add(query_matrix(row_block, step * SCALE_BLOCKS + in_step), RIGHT_ONES, sums);
      if (LANES_KNOWN == 0) {
        write_sums(private_block(), sums);
        query_sums[row_block][step][0] = read_private_block()[0].x;
      } else {
        UNROLLED(row, LANE_ROWS) query_sums[row_block][step][row] = sums[sum_element(row, 0)];
      }
    }
}

void end_step(uint step, uint row_block, uint block) {
  float ratios[8], minima[8];
  UNROLLED(i, 8) {
    vec2 own = i < LANE_COLUMNS ? key_factors(step, block, i)
                                : vec2(ratios[i % LANE_COLUMNS], minima[i % LANE_COLUMNS]);
    ratios[i] = own.x;
    minima[i] = own.y;
  }
  SumMatrix sums = products[row_block][block];
  if (LANES_KNOWN == 0) {
    sums = elementwise_product(sums, sum_matrix_of(chunk_of(ratios)));
    if (ADDS_MINIMA)
      sums =
          elementwise_sum(sums, sum_matrix_of(chunk_of(minima) * query_sums[row_block][step][0]));
  } else {
    UNROLLED(i, 8) {
      uint element = nibble(SUM_ORDER, i);
      float sum = sums[element] * ratios[i];
      sums[element] =
          ADDS_MINIMA ? fma(query_sums[row_block][step][i / LANE_COLUMNS], minima[i], sum) : sum;
    }
  }
  products[row_block][block] = sums;
}

void multiply_keys() {
  UNROLLED(row_block, ROW_BLOCKS)
    UNROLLED(block, KEY_BLOCKS) products[row_block][block] = ZERO_SUMS;
  EACH_LEFT_MATRIX(channel_block, HEAD_BLOCKS) {
    LeftMatrix queries[ROW_BLOCKS];
    UNROLLED(row_block, ROW_BLOCKS) queries[row_block] = query_matrix(row_block, channel_block);
    UNROLLED(block, KEY_BLOCKS) {
      RightMatrix keys = key_matrix(channel_block, block);
      UNROLLED(row_block, ROW_BLOCKS)
        products[row_block][block] =
            multiply_add(queries[row_block], keys, products[row_block][block]);
    }
    uint end = channel_block + DEPTH_BLOCKS;
    bool ends_step = end % SCALE_BLOCKS == 0 || end == HEAD_BLOCKS;
    if (SCALES_PRODUCTS != 0 && ends_step) {
      UNROLLED(block, KEY_BLOCKS)
        UNROLLED(row_block, ROW_BLOCKS) end_step(channel_block / SCALE_BLOCKS, row_block, block);
    }
  }
}
