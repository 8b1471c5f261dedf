// The online softmax of one subgroup, on the scores that its lanes hold.

// Weights are made 2^12 times too large, or f16 would drop the long tail of a peaked row.
const float WEIGHT_HEADROOM = OPERAND_FORMAT == FORMAT_F16 ? 12.0 : 0.0;

LeftMatrix weights[ROW_BLOCKS][KEY_BLOCKS];
SumMatrix weighted_values[ROW_BLOCKS][VALUE_BLOCKS];

float maxima[ROW_BLOCKS][LANE_ROWS];
float lane_sums[ROW_BLOCKS][LANE_ROWS];  // Lanes add theirs up once, at the end.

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

void start_softmax() {
  EACH_HELD_ROW(row_block, row) {
    maxima[row_block][row] = LOWEST_FLOAT;
    lane_sums[row_block][row] = 0;
  }
  UNROLLED(row_block, ROW_BLOCKS)
    UNROLLED(block, VALUE_BLOCKS) weighted_values[row_block][block] = ZERO_SUMS;
}

uvec4 operands_of(float held[8]) {
  uvec4 operands;
  UNROLLED(i, 4) operands[i] = operand_pair(held[2 * i], held[2 * i + 1]);
  return operands;
}

// On RDNA3 two lanes share a row of a sum, and each needs all of that row in a left matrix.
LeftMatrix left_matrix_of_halves(float held[8]) {
  uvec4 own = operands_of(held), other = subgroupShuffleXor(own, MATRIX_ROWS);
  bool is_second = gl_SubgroupInvocationID >= MATRIX_ROWS;
  uvec4 first = is_second ? other : own, second = is_second ? own : other;
  uint second_column = 1u << nibble(SUM_LAYOUT, 3 + findMSB(MATRIX_ROWS));
  LeftMatrix matrix;
  UNROLLED(i, 8) {
    uint column = element_cell(SUM_LAYOUT, sum_element(0, i));
    matrix[column] = operand_in(first[i / 2], i % 2);
    matrix[column | second_column] = operand_in(second[i / 2], i % 2);
  }
  return matrix;
}

// Of the lane's elements of its first block and its last, row by row.
LeftMatrix left_matrix_of_held(float first[8], float last[8]) {
  if (LANES_KNOWN == 0) return left_matrix_of(operands_of(first), operands_of(last));
  if (IS_TRANSPOSED && HOLDS_WHOLE_ROWS != 0 && DEPTH_BLOCKS == 1)
    return left_matrix_of_halves(first);
  LeftMatrix matrix;
  UNROLLED(i, 8) {
    matrix[nibble(LEFT_ORDER, i)] = Operand(first[i]);
    if (DEPTH_BLOCKS == 2) matrix[8 + nibble(LEFT_ORDER, i)] = Operand(last[i]);
  }
  return matrix;
}

SumMatrix sum_matrix_of_held(float held[8]) {
  if (LANES_KNOWN == 0) return sum_matrix_of(chunk_of(held));
  SumMatrix matrix;
  UNROLLED(i, 8) matrix[nibble(SUM_ORDER, i)] = held[i];
  return matrix;
}

// Block by block, the chains are short.
float largest_in_lane(uint row_block, uint row) {
  float largest;
  UNROLLED(block, KEY_BLOCKS) {
    float in_block = SCORE(row_block, block, row, 0);
    UNROLLED(column, LANE_COLUMNS - 1)
      in_block = max(in_block, SCORE(row_block, block, row, column + 1));
    largest = block == 0 ? in_block : max(largest, in_block);
  }
  return largest;
}

// A maximum may lag behind its scores by 2^3.9, which f16 weights still have room for.
bool is_outgrown(uint row_block, uint row, float score) {
  precise float rise = score - maxima[row_block][row];  // See relative_weight.
  return rise * (score_unit() * LOG2_E) > 3.9;
}

// Each row decides for itself whether its maximum lags, so its bits do not depend on the others.
void raise_maxima(bool may_lag) {
  UNROLLED(row_block, ROW_BLOCKS) {
    float factors[8];
    UNROLLED(row, LANE_ROWS) {
      float largest = row_maximum(largest_in_lane(row_block, row)),
            maximum = maxima[row_block][row];
      if (may_lag) {
        maximum = is_outgrown(row_block, row, largest) ? largest : maximum;
      } else {
        maximum = max(maximum, largest);
      }
      precise float fall = maxima[row_block][row] - maximum;
      float factor = exp2(fall * (score_unit() * LOG2_E));
      UNROLLED(column, LANE_COLUMNS) factors[row * LANE_COLUMNS + column] = factor;
      maxima[row_block][row] = maximum;
      lane_sums[row_block][row] *= factor;
    }
    SumMatrix factor_matrix = sum_matrix_of_held(factors);
    UNROLLED(block, VALUE_BLOCKS)
      weighted_values[row_block][block] =
          elementwise_product(weighted_values[row_block][block], factor_matrix);
  }
}

// Most tiles need no mask, no new maxima and no settling. One branch spares them all.
void mask_and_rescale(Work work, KeyTile tile, uint first_in_tile) {
  // With one matrix of scores, the test costs as much as settling them.
  bool defers_settling = MODIFIES_SCORES == 0 && ROW_BLOCKS * KEY_BLOCKS > 1;
  if (MODIFIES_SCORES == 0 && !defers_settling) settle_scores();
  bool needs_mask = is_on_boundary(tile), is_needed = needs_mask;
  EACH_HELD_ROW(row_block, row)
    is_needed = any(bvec2(is_needed, is_outgrown(row_block, row, largest_in_lane(row_block, row))));
  if (defers_settling) is_needed = any(bvec2(is_needed, may_need_settling()));
  // Unknown lanes rescale across a subgroup barrier, which lavapipe needs all subgroups to reach.
  if (LANES_KNOWN != 0 && subgroupBallot(is_needed).x == 0) return;
  if (defers_settling) settle_scores();
  if (IS_MASKED && needs_mask) apply_mask(work, tile, first_in_tile);
  // A second branch would save work here, but costs registers everywhere.
  if (LANES_KNOWN != 0 || needs_mask) hide_invisible_keys(work, tile, first_in_tile);
  raise_maxima(true);
}

// In pairs, and at once. Left to itself, a compiler adds them late, and holds them until then.
void add_to_lane_sums(uint row_block, float held[8]) {
  precise float sums[8] = held;
  UNROLLED(level, 3) {
    uint distance = 1u << level;
    UNROLLED(i, 8) {
      if (distance < LANE_COLUMNS && i % (2 * distance) == 0) sums[i] += sums[i | distance];
    }
  }
  UNROLLED(row, LANE_ROWS) lane_sums[row_block][row] += sums[row * LANE_COLUMNS];
}

float[8] held_weights(uint row_block, uint block) {
  float held[8];
  UNROLLED(row, LANE_ROWS)
    UNROLLED(column, LANE_COLUMNS) {
      precise float below = SCORE(row_block, block, row, column) - maxima[row_block][row];
      held[row * LANE_COLUMNS + column] = exp2(fma(below, score_unit() * LOG2_E, WEIGHT_HEADROOM));
    }
  add_to_lane_sums(row_block, held);
  return held;
}

// Turns scores into the matrix of `weights` that starts at this block.
void softmax_block(uint block) {
  UNROLLED(row_block, ROW_BLOCKS) {
    float first[8] = held_weights(row_block, block), last[8] = first;
    if (DEPTH_BLOCKS == 2) last = held_weights(row_block, block + 1);
    weights[row_block][block] = left_matrix_of_held(first, last);
  }
}

void softmax_tile() {
  EACH_LEFT_MATRIX(block, KEY_BLOCKS) softmax_block(block);
}

// After a barrier, any subgroup can read these.
void publish_statistics() {
  EACH_HELD_ROW(row_block, row) lane_sums[row_block][row] = row_sum(lane_sums[row_block][row]);
  subgroupBarrier();  // Lanes may still be reading their notes.
  EACH_HELD_ROW(row_block, row) {
    float sum = lane_sums[row_block][row] * exp2(-WEIGHT_HEADROOM);
    float maximum =
        sum == 0 ? LOWEST_FLOAT : max(maxima[row_block][row] * score_unit(), LOWEST_FLOAT);
    if (key_of(0, 0) == 0)
      row_notes[note_of(gl_SubgroupID, row_block, matrix_row(row))] =
          floatBitsToUint(vec2(maximum, sum));
  }
}

Statistics published_statistics(uint subgroup, uint row_block, uint row) {
  vec2 published = uintBitsToFloat(row_notes[note_of(subgroup, row_block, row)]);
  return Statistics(published.x, published.y);
}
