// Derives lengths and positions from those of a layer; see core/recount.hpp.
//
// Grid: x is a run of numbers, with a thread for each; y is the count.
#include "memory.wgsl"

@group(0) @binding(0) var<uniform> call: RecountParameters;

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let position = start_thread(index, workgroup);
  let count = call.counts[position.y];
  let number = position.x * WORKGROUP_THREADS + thread;
  if number >= count.size { return; }
  let sequence = number / count.tokens.value;
  let token = number % count.tokens.value;

  let address = row_address(count.source, sequence, 0, token);
  let value = i32(load_u32(tensor_ref_of(count.source), address));
  var is_valid = value >= count.least_valid && value <= count.most_valid;
  if count.source.format == FORMAT_I64 {
    is_valid &= i32(load_u32(tensor_ref_of(count.source), address + 4)) == (value >> 31);
  }
  let derived =
      clamp(value + count.addend + i32(token) * count.step, count.least_kept, count.most_kept);
  store_u32(tensor_ref_of(count.destination), row_address(count.destination, sequence, 0, token),
            u32(select(-1, derived, is_valid)));
}
