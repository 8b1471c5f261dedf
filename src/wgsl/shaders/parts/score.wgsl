// What happens to a scaled product before the softmax: softcap, ALiBi and the mask.
#include "mask.wgsl"
#include "softmax_state.wgsl"

// ALiBi counts from the nearest key, or a query far past the keys would drown their scores. The
// epilogue adds the rest of the distance, which is the same for all.
struct ScoreTerms {
  slope: f32,
  nearest_key: i32,
  offset: f32,  // Only a softcap cannot leave it to the epilogue.
}

fn score_terms(row: Row) -> ScoreTerms {
  return ScoreTerms(alibi_slope(row), row.nearest_key, score_offset(row));
}

// The built-in tanh is good to only 11 bits on some devices, and overflows on others.
fn accurate_tanh(x: f32) -> f32 {
  let square = x * x;
  let series = ((62.0 / 2835 * square - 17.0 / 315) * square + 2.0 / 15) * square - 1.0 / 3;
  let decay = exp2(-2 * LOG2_E * abs(x));
  return select(sign(x) * (1 - decay) / (1 + decay), x + x * square * series, square < 0.0625);
}

fn modify_score(scaled_product: f32, terms: ScoreTerms, key: u32) -> f32 {
  var score = scaled_product;
  let cap = call.options.softcap;
  if cap != 0 { score = cap * accurate_tanh((score + terms.offset) / cap); }
  if is_given(ALIBI_SLOPES) { score -= terms.slope * f32(abs(terms.nearest_key - i32(key))); }
  return score;
}

struct DenseMaskRow {
  elements: u32,
  factor: f32,
}

fn dense_mask_row_of(row: Row) -> DenseMaskRow {
  return DenseMaskRow(mask_row_address(row), mask_factor(row));
}

// It comes last, and only for the tiles on a boundary.
fn masked(score: f32, row: DenseMaskRow, key: u32) -> f32 {
  if !IS_MASKED { return score; }
  let bits = load_mask(row.elements, key);
  if MASK_FORMAT == FORMAT_BOOL { return select(score, HIDDEN_SCORE, hides(bits)); }
  // Where the lowest float is added, it must not pass for a hidden score.
  let is_lowest = MASK_FORMAT == FORMAT_F32 && bits == 0xff7fffffu;
  let addend = select(widen_element(bits, MASK_FORMAT), LEAST_MAXIMUM, is_lowest);
  return select(fma(addend, row.factor, score), HIDDEN_SCORE, hides(bits));
}
