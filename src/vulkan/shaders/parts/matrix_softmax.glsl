// The online softmax of one subgroup, on the elements that its lanes hold: LANE_ROWS rows by
// LANE_COLUMNS keys of each block. Where the lane layout is not known, the matrices go through
// shared memory, and a lane holds its owned chunk instead.

const uint LANE_COLUMNS = 8 / LANE_ROWS;

// Weights are made 2^12 times too large, or f16 would drop the long tail of a peaked row.
const float WEIGHT_HEADROOM = OPERAND_FORMAT == FORMAT_F16 ? 12.0 : 0.0;

shared vec4 row_statistics[STATISTICS_VECTORS];

SumMatrix products[KEY_BLOCKS];
float scores[KEY_BLOCKS][8];  // Row by row.
LeftMatrix weights[KEY_BLOCKS];
SumMatrix weighted_values[VALUE_BLOCKS];

float product_units[LANE_ROWS];  // score = product * unit
float maxima[LANE_ROWS];
float lane_sums[LANE_ROWS];  // Lanes add theirs up once, at the end.
float factors[LANE_ROWS];    // That take the sums so far to the latest maxima.
SumMatrix factor_matrix;     // The same, where the lanes are not known.

#define SCORE(block, row, column) scores[block][(row) * LANE_COLUMNS + (column)]

uint sum_element(uint row, uint column) { return nibble(SUM_ORDER, row * LANE_COLUMNS + column); }
uint matrix_row(uint row) { return row_of_element(SUM_LAYOUT, sum_element(row, 0)); }

uint key_of(uint block, uint column) {
  return block * MATRIX_COLUMNS + column_of_element(SUM_LAYOUT, sum_element(0, column));
}

bool lane_bit_is_in_row(uint bit) { return (1u << nibble(SUM_LAYOUT, 3 + bit)) < MATRIX_COLUMNS; }

float row_maximum(float value) {
  UNROLLED(bit, 5) {
    if (lane_bit_is_in_row(bit)) value = max(value, subgroupShuffleXor(value, 1u << bit));
  }
  return value;
}

float row_sum(float value) {
  UNROLLED(bit, 5) {
    if (lane_bit_is_in_row(bit)) value += subgroupShuffleXor(value, 1u << bit);
  }
  return value;
}

// Plain products are never scaled: the unit goes into the exponent's multiply-add.
float score_unit(uint row) { return MODIFIES_SCORES != 0 ? 1.0 : product_units[row]; }

void start_softmax(float owned_unit) {
  UNROLLED(row, LANE_ROWS) {
    product_units[row] = owned_unit;
    if (RESCALES_QUERIES)
      product_units[row] = subgroupShuffle(owned_unit, owner_of(matrix_row(row)));
    maxima[row] = LOWEST_FLOAT;
    lane_sums[row] = 0;
  }
  UNROLLED(block, VALUE_BLOCKS) weighted_values[block] = SumMatrix(0);
}

void take_held_products(uint block) {
  UNROLLED(i, 8) scores[block][i] = products[block][nibble(SUM_ORDER, i)];
}

// With several slices, a barrier has to come between this and collect_scores, and another after.
void publish_products() {
  if (CHANNEL_SLICES == 1) return;
  UNROLLED(block, KEY_BLOCKS) {
    uint start = region_of(gl_SubgroupID) + block * SUM_BLOCK_VECTORS;
    if (LANES_KNOWN != 0) {
      take_held_products(block);
      write_lane_chunk(start, chunk_of(scores[block]));
    } else {
      write_sums(start, products[block]);
    }
  }
}

void collect_scores() {
  UNROLLED(block, KEY_BLOCKS) {
    if (CHANNEL_SLICES > 1) {
      // All members add in the same order, so that they agree on the weights to the bit.
      uint start = region_of(own_team() * CHANNEL_SLICES) + block * SUM_BLOCK_VECTORS;
      Chunk sum = read_lane_chunk(start);
      UNROLLED(slice, CHANNEL_SLICES - 1) sum += read_lane_chunk(start + region_of(slice + 1));
      scores[block] = elements_of(sum);
    } else if (LANES_KNOWN != 0) {
      take_held_products(block);
    } else {
      write_sums(private_block(), products[block]);
      scores[block] = elements_of(read_private_block());
    }
  }
}

// Here and below, the subgroup's keys start at `first_in_tile`.
void modify_scores(ScoreTerms owned_terms, KeyTile tile, uint first_in_tile) {
  UNROLLED(row, LANE_ROWS) {
    uint owner = owner_of(matrix_row(row));
    ScoreTerms terms = ScoreTerms(
        address_from(subgroupShuffle(unpackUint2x32(owned_terms.mask_row), owner)),
        subgroupShuffle(owned_terms.slope, owner), subgroupShuffle(owned_terms.nearest_key, owner));
    UNROLLED(block, KEY_BLOCKS)
      UNROLLED(column, LANE_COLUMNS) {
        uint key = readable_key(tile, first_in_tile + key_of(block, column));
        SCORE(block, row, column) =
            modify_score(SCORE(block, row, column) * product_units[row], terms, key);
      }
  }
}

void hide_invisible_keys(Work work, Row owned, KeyTile tile, uint first_in_tile) {
  UNROLLED(row, LANE_ROWS) {
    // Worked out instead of shuffled, it would be hoisted out of the walk, and take registers.
    int position = subgroupShuffle(owned.position, owner_of(matrix_row(row)));
    Sight sight = sight_of(work, matrix_row(row), position, tile);
    UNROLLED(block, KEY_BLOCKS)
      UNROLLED(column, LANE_COLUMNS) {
        if (!sees(sight, tile, first_in_tile + key_of(block, column)))
          SCORE(block, row, column) = MINUS_INFINITY;
      }
  }
}

void rescale_block(uint block) {
  if (LANES_KNOWN == 0) {
    weighted_values[block] = weighted_values[block] * factor_matrix;
    return;
  }
  UNROLLED(i, 8) weighted_values[block][nibble(SUM_ORDER, i)] *= factors[i / LANE_COLUMNS];
}

void rescale_values() {
  UNROLLED(block, VALUE_BLOCKS) rescale_block(block);
}

// In the elements of a lane, row by row.
LeftMatrix left_matrix_of_held(float held[8]) {
  if (LANES_KNOWN == 0) return left_matrix_of(narrow(chunk_of(held), OPERAND_FORMAT).first);
  LeftMatrix matrix;
  UNROLLED(i, 8) matrix[nibble(LEFT_ORDER, i)] = Operand(held[i]);
  return matrix;
}

// Of the lane's scores and the row's maximum so far. Block by block, the chains are short.
float largest_in_lane(uint row) {
  float largest = maxima[row];
  UNROLLED(block, KEY_BLOCKS) {
    float in_block = SCORE(block, row, 0);
    UNROLLED(column, LANE_COLUMNS - 1) in_block = max(in_block, SCORE(block, row, column + 1));
    largest = max(largest, in_block);
  }
  return largest;
}

void set_maximum(uint row, float maximum) {
  // `precise` keeps the subtraction first; see relative_weight.
  precise float fall = maxima[row] - maximum;
  factors[row] = exp2(fall * (score_unit(row) * LOG2_E));
  if (LANES_KNOWN == 0)
    factor_matrix = sum_matrix_of(Chunk(vec4(factors[row]), vec4(factors[row])));
  maxima[row] = maximum;
  lane_sums[row] *= factors[row];
}

// Each block of the weighted values then has to be rescaled.
void raise_maxima() {
  UNROLLED(row, LANE_ROWS) set_maximum(row, row_maximum(largest_in_lane(row)));
}

// A maximum may lag behind its scores by 2^3.9, which f16 weights still have room for.
bool is_outgrown(uint row, float score) {
  return (score - maxima[row]) * (score_unit(row) * LOG2_E) > 3.9;
}

// Spares most tiles their rescaling, which pays where there are many channels for each key. Each
// row decides for itself, so its bits do not depend on its neighbours.
void raise_and_rescale_if_outgrown() {
  float largest[LANE_ROWS];
  bool any_is_outgrown = false;
  UNROLLED(row, LANE_ROWS) {
    largest[row] = largest_in_lane(row);
    any_is_outgrown = any(bvec2(any_is_outgrown, is_outgrown(row, largest[row])));
  }
  // Unknown lanes rescale across a subgroup barrier, which lavapipe needs all subgroups to reach.
  if (LANES_KNOWN != 0 && subgroupBallot(any_is_outgrown).x == 0) return;
  UNROLLED(row, LANE_ROWS) {
    float maximum = row_maximum(largest[row]);
    set_maximum(row, is_outgrown(row, maximum) ? maximum : maxima[row]);
  }
  rescale_values();
}

// Turns a block's scores into `weights`.
void weigh_block(uint block) {
  UNROLLED(row, LANE_ROWS)
    UNROLLED(column, LANE_COLUMNS) {
      precise float below = SCORE(block, row, column) - maxima[row];
      float weight = exp2(fma(below, score_unit(row) * LOG2_E, WEIGHT_HEADROOM));
      SCORE(block, row, column) = weight;
      lane_sums[row] += weight;
    }
  weights[block] = left_matrix_of_held(scores[block]);
}

void weigh_scores() {
  UNROLLED(block, KEY_BLOCKS) weigh_block(block);
}

// After a barrier, any subgroup can read these.
void publish_statistics() {
  UNROLLED(row, LANE_ROWS) lane_sums[row] = row_sum(lane_sums[row]);
  UNROLLED(row, LANE_ROWS) {
    float sum = lane_sums[row] * exp2(-WEIGHT_HEADROOM);
    float maximum = sum == 0 ? LOWEST_FLOAT : maxima[row] * score_unit(row);
    if (key_of(0, 0) == 0) {
      row_statistics[gl_SubgroupID * MATRIX_ROWS + matrix_row(row)] = vec4(maximum, sum, 0, 0);
    }
  }
}

Statistics owned_statistics(uint subgroup) {
  vec4 published = row_statistics[subgroup * MATRIX_ROWS + owned_row()];
  return Statistics(published.x, published.y);
}

// Writes the first `count` blocks, and moves the others up. That way the code that stores the
// result can be a loop, while no index into the matrices varies.
void pop_weighted_values(uint start, uint count) {
  UNROLLED(block, VALUE_BLOCKS) {
    if (block < count) {
      write_sums(start + block * SUM_BLOCK_VECTORS, weighted_values[block]);
    } else {
      weighted_values[block - count] = weighted_values[block];
    }
  }
}
