// What becomes of a row's sum of weighted values: the result, with its sink, gate and log-sum-exp,
// or one split's share of it, which reduce_splits finishes.
#include "dequantize.wgsl"
#include "softmax_state.wgsl"
#include "work.wgsl"

const VALUE_CHUNKS = (VALUE_DIM + 7) / 8;

struct RowEpilogue {
  destination: u32,
  gate: u32,
  factor: f32,
  is_padding: bool,
  is_stored: bool,
}

// Of the threads that share a row, exactly one is its leader.
fn start_whole_epilogue(row: Row, of_keys: Statistics, is_leader: bool) -> RowEpilogue {
  var statistics = of_keys;
  if is_given(ALIBI_SLOPES) && statistics.sum != 0 {
    statistics.maximum -= alibi_slope(row) * f32(abs(row.position - row.nearest_key));
  }
  // Where the mask is zero, no tile has looked at its factor.
  if is_given(MASK_FACTORS) && statistics.sum != 0 {
    statistics.sum = nan_unless_finite(mask_factor(row), statistics.sum);
  }
  if is_given(PRODUCT_OFFSETS) && call.options.softcap == 0 && statistics.sum != 0 {
    statistics.maximum += score_offset(row);
  }
  var factor = 1.0;
  if (K_FORMAT == FORMAT_F8_E4M3 || V_FORMAT == FORMAT_F8_E4M3) && statistics.sum != 0 {
    let kv_head = row.head / call.kv_group.value;
    let key_scale = head_scale(K_FORMAT, K_SCALES, call.k_scales, kv_head);
    statistics.sum = nan_unless_finite(key_scale, statistics.sum);
    factor = head_scale(V_FORMAT, V_SCALES, call.v_scales, kv_head);
  }
  if is_given(SINKS) {
    let given = load_float(SINKS, address_of(call.sinks, row));
    let sink = select(given, HIDDEN_SCORE, bitcast<u32>(given) == MINUS_INFINITY_BITS);
    factor *= absorb(&statistics, Statistics(sink, 1)).x;
  }
  if row.is_padding { statistics = NO_KEYS; }
  if is_given(LSE) && is_leader && row.exists {
    store_u32(LSE, address_of(call.lse, row), log_sum_exp_bits(statistics));
  }
  return RowEpilogue(address_of(call.destination, row), address_of(call.gate, row),
                   factor * normalizer(statistics), row.is_padding, row.exists);
}

fn partial_address(partials: TensorView, row: Row, split: u32) -> u32 {
  return element_address(partials, row.sequence, row.head, row.partial_token, split);
}

fn partial_values_at(address: u32) -> StoredRow {
  return StoredRow(TensorRef(SCRATCH.binding, FORMAT_F32, true), address, VALUE_CHUNKS * 8, 4);
}

// The maximum and the sum are kept apart: beside a huge maximum, a log-sum-exp would lose the sum.
fn start_partial_epilogue(row: Row, split: u32, statistics: Statistics,
                          is_leader: bool) -> RowEpilogue {
  if is_leader && row.exists {
    store_vector(SCRATCH.binding, partial_address(call.partial_statistics, row, split) / 16,
                 bitcast<vec4u>(vec4f(statistics.maximum, statistics.sum, 0, 0)));
  }
  return RowEpilogue(partial_address(call.partial_values, row, split), 0, 1, false,
                   row.exists && statistics.sum != 0);
}

fn is_split() -> bool { return is_given(SCRATCH) && key_splits() > 1; }

fn start_epilogue(work: Work, row: Row, statistics: Statistics, is_leader: bool) -> RowEpilogue {
  if is_split() { return start_partial_epilogue(row, work.split, statistics, is_leader); }
  return start_whole_epilogue(row, statistics, is_leader);
}

fn sigmoid(x: vec4f) -> vec4f {
  return nans_unless_finite(x, 1 / (1 + exp2(min(-LOG2_E * x, vec4f(126)))));
}

fn store_result(epilogue: RowEpilogue, chunk: u32, weighted_values: Chunk) {
  var values = weighted_values * epilogue.factor;
  if epilogue.is_padding {
    values = Chunk();  // Its query and gate may hold anything.
  } else if is_given(GATE) {
    let gate = load_chunk(stored_row(GATE, call.gate, epilogue.gate, VALUE_DIM), chunk);
    values = Chunk(values[0] * sigmoid(gate[0]), values[1] * sigmoid(gate[1]));
  }
  store_chunk(stored_row(OUT, call.destination, epilogue.destination, VALUE_DIM), chunk, values);
}

fn store_values(epilogue: RowEpilogue, chunk: u32, weighted_values: Chunk) {
  if !epilogue.is_stored || chunk >= VALUE_CHUNKS { return; }
  if is_split() {
    store_chunk(partial_values_at(epilogue.destination), chunk, weighted_values);
  } else {
    store_result(epilogue, chunk, weighted_values);
  }
}
