// Each channel's median over the first keys of a sequence; see core/find_centers.hpp.
//
// Grid: x is the KV head, y a run of channels with a thread for each, z the sequence.
#include "memory.wgsl"

@group(0) @binding(0) var<uniform> call: CenterParameters;

fn load_count(bound: TensorRef, counts: NumbersView, sequence: u32) -> u32 {
  return load_u32(bound, counts.address.x + sequence * counts.sequence_stride.x);
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let position = start_thread(index, workgroup);
  let head = position.x;
  let sequence = position.z;
  let channel = position.y * WORKGROUP_THREADS + thread;
  var tokens = call.options.tokens;
  if is_given(Q_LENGTHS) { tokens = min(load_count(Q_LENGTHS, call.q_lengths, sequence), tokens); }
  let keys = load_count(KV_LENGTHS, call.kv_lengths, sequence);
  if channel >= call.options.channels || keys != tokens { return; }

  var sorted: array<f32, CENTER_SAMPLES>;
  var count = 0u;
  for (var token = 0u; token < min(tokens, CENTER_SAMPLES); token++) {
    let bits = load_u32(NEW_KEYS, element_address(call.new_keys, sequence, head, token, channel));
    if (bits & 0x7f800000u) == 0x7f800000u { continue; }
    var place = count;
    count++;
    for (; place > 0; place--) {
      if sorted[place - 1] <= bitcast<f32>(bits) { break; }
      sorted[place] = sorted[place - 1];
    }
    sorted[place] = bitcast<f32>(bits);
  }
  var median = 0.0;
  if count != 0 { median = 0.5 * sorted[(count - 1) / 2] + 0.5 * sorted[count / 2]; }
  store_u32(CENTERS, element_address(call.centers, sequence, head, 0, channel),
            bitcast<u32>(median));
}
