// What happens to a scaled product before the softmax: softcap, ALiBi and the mask.

// ALiBi counts from the nearest key, or a query far past the keys would drown their scores. The
// epilogue adds the rest of the distance, which is the same for all.
struct ScoreTerms {
  Address mask_row;
  float slope;
  int nearest_key;
};

ScoreTerms score_terms(Row row) {
  if (MODIFIES_SCORES == 0) return ScoreTerms(Address(0), 0.0, 0);
  return ScoreTerms(row_address(call.mask, row), alibi_slope(row), row.nearest_key);
}

// The built-in tanh is good to only 11 bits on some devices, and overflows on others.
float accurate_tanh(float x) {
  float square = x * x;
  float series = 62.0 / 2835 * square - 17.0 / 315;
  series = (series * square + 2.0 / 15) * square - 1.0 / 3;
  float decay = exp2(-2 * LOG2_E * abs(x));
  return square < 0.0625 ? x + x * square * series : sign(x) * (1 - decay) / (1 + decay);
}

float apply_mask(float score, Address mask_row, uint key) {
  uint bits = load_bits(advance(mask_row, key, call.mask.channel_stride));
  uint format = call.mask.format;
  if (format == FORMAT_BOOL) return (bits & 0xffu) != 0 ? score : MINUS_INFINITY;
  float lowest = format == FORMAT_F32   ? LOWEST_FLOAT
                 : format == FORMAT_F16 ? -65504.0
                                        : uintBitsToFloat(0xff7f0000u);
  float addend = widen_element(bits, format);
  return addend <= lowest ? MINUS_INFINITY : score + addend;
}

float modify_score(float score, ScoreTerms terms, uint key) {
  float cap = call.options.softcap;
  if (cap != 0) score = cap * accurate_tanh(score / cap);
  score -= terms.slope * float(abs(terms.nearest_key - int(key)));
  return has(HAS_MASK) ? apply_mask(score, terms.mask_row, key) : score;
}

// For kernels that scale each product. `precise` keeps the scale out of a later multiply-add, where
// the largest score would no longer equal the maximum that it is compared with.
float scaled_score(float product, ScoreTerms terms, KeyTile tile, uint key_in_tile) {
  precise float score = product * call.options.scale;
  return MODIFIES_SCORES != 0 ? modify_score(score, terms, readable_key(tile, key_in_tile)) : score;
}
