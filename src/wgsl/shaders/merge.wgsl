// Reduces results over disjoint sets of keys, by their log-sum-exps.
//
// Grid: x is a run of tokens, y the head, z the sequence. A thread has one chunk of one row.
// Precision: f32 throughout.
#include "memory.wgsl"
#include "softmax_state.wgsl"

@group(0) @binding(0) var<uniform> call: MergeParameters;

fn values_of(tensor: TensorView, sequence: u32, head: u32, token: u32) -> StoredRow {
  return stored_row(tensor_ref_of(tensor), tensor, row_address(tensor, sequence, head, token),
                    call.value_dim);
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let position = start_thread(index, workgroup);
  let row_chunks = divide_up(call.value_dim, 8);
  let rows = WORKGROUP_THREADS / row_chunks;
  let chunk = thread % row_chunks;
  let sequence = position.z;
  let head = position.y;
  let token = position.x * rows + thread / row_chunks;
  if thread / row_chunks >= rows || token >= call.q_length { return; }

  var statistics = NO_KEYS;
  var weighted_values = Chunk();
  for (var number = 0u; number < call.part_count; number++) {
    let part = call.parts[number];
    let lse_bits = load_u32(tensor_ref_of(part.lse), row_address(part.lse, sequence, head, token));
    // The values of a part without keys may be anything.
    if lse_bits == MINUS_INFINITY_BITS { continue; }
    let lse = bitcast<f32>(lse_bits);
    let factors =
        absorb(&statistics, Statistics(max(lse, LEAST_MAXIMUM), nan_unless_finite(lse, 1)));
    let values = load_chunk(values_of(part.values, sequence, head, token), chunk);
    weighted_values = add_weighted(weighted_values * factors.x, values, factors.y);
  }

  store_chunk(values_of(call.result.values, sequence, head, token), chunk,
              weighted_values * normalizer(statistics));
  if chunk == 0 && is_given(LSE) {
    store_u32(LSE, row_address(call.result.lse, sequence, head, token),
              log_sum_exp_bits(statistics));
  }
}
