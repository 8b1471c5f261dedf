// What happens to a scaled product before the softmax: softcap, ALiBi and the mask.

// ALiBi counts from the nearest key, or a query far past the keys would drown their scores. The
// epilogue adds the rest of the distance, which is the same for all.
struct ScoreTerms {
  float slope;
  int nearest_key;
  float offset;  // Only a softcap cannot leave it to the epilogue.
};

ScoreTerms score_terms(Row row) {
  if (MODIFIES_SCORES == 0) return ScoreTerms(0.0, 0, 0.0);
  return ScoreTerms(alibi_slope(row), row.nearest_key, score_offset(row));
}

// The built-in tanh is good to only 11 bits on some devices, and overflows on others.
float accurate_tanh(float x) {
  float square = x * x;
  float series = 62.0 / 2835 * square - 17.0 / 315;
  series = (series * square + 2.0 / 15) * square - 1.0 / 3;
  float decay = exp2(-2 * LOG2_E * abs(x));
  return square < 0.0625 ? x + x * square * series : sign(x) * (1 - decay) / (1 + decay);
}

float capped(float score, ScoreTerms terms) {
  if (has(HAS_PRODUCT_OFFSETS)) score += terms.offset;
  return call.options.softcap * accurate_tanh(score / call.options.softcap);
}

float sloped(float score, ScoreTerms terms, uint key) {
  return score - terms.slope * float(abs(terms.nearest_key - int(key)));
}

float modify_score(float score, ScoreTerms terms, uint key) {
  return sloped(call.options.softcap != 0 ? capped(score, terms) : score, terms, key);
}

struct DenseMaskRow {
  Address elements;
  float factor;
};

DenseMaskRow dense_mask_row_of(uint sequence, uint head, uint token) {
  return DenseMaskRow(mask_row_address(sequence, head, token), mask_factor(head));
}

float with_mask(float score, uint mask_bits, float factor) {
  if (MASK_FORMAT != FORMAT_BOOL) score = fma(widen_element(mask_bits, MASK_FORMAT), factor, score);
  return hides(mask_bits) ? MINUS_INFINITY : score;
}

// It comes last, and only for the tiles on a boundary.
float masked(float score, DenseMaskRow row, uint key) {
  return with_mask(score, load_mask(row.elements, key), row.factor);
}

// For kernels that scale each product. `precise` keeps the scale out of a later multiply-add, where
// the largest score would no longer equal the maximum that it is compared with.
float scaled_score(float product, ScoreTerms terms, KeyTile tile, uint key_in_tile) {
  precise float score = nan_unless_finite(product) * score_scale();
  return MODIFIES_SCORES != 0 ? modify_score(score, terms, readable_key(tile, key_in_tile)) : score;
}

// For the same kernels, on a boundary: the score with the mask applied, or -inf for a hidden key.
float visible_score(float score, Work work, uint row_in_tile, KeyTile tile, uint key_in_tile) {
  Row row = find_row(work, row_in_tile);
  if (IS_MASKED) {
    score = masked(score, dense_mask_row_of(row.sequence, row.head, row.token),
                   readable_key(tile, key_in_tile));
  }
  return sees(row_mask_of(work, row_in_tile, row.token, tile), tile, key_in_tile) ? score
                                                                                  : MINUS_INFINITY;
}
