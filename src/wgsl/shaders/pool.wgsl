// The mean of each block of keys that a step completes, then its norm and rotary.
//
// Grid: x is a run of the sequence's new blocks, z the sequence. A thread has one chunk of one
// block.
// Precision: f32.
#include "norm_rotary.wgsl"

@group(0) @binding(0) var<uniform> call: PoolParameters;

// From x up to y. A sequence with a bad number has none.
fn completed_blocks(sequence: u32) -> vec2u {
  let keys = load_number_or(KV_LENGTHS, call.kv_lengths, sequence, call.keys);
  let tokens = load_number_or(Q_LENGTHS, call.q_lengths, sequence, call.new_tokens);
  if !holds(keys <= call.options.most_keys, FAULT_KV_LENGTH) { return vec2u(); }
  if !holds(tokens <= call.new_tokens && (tokens <= keys || !is_given(Q_LENGTHS)), FAULT_Q_LENGTH) {
    return vec2u();
  }
  let blocks = vec2u(keys - min(tokens, keys), keys) / call.block_size.value;
  let fits = (blocks.y - 1) * call.block_size.value < call.options.table_rows;
  let is_rotated = blocks.x < blocks.y && call.stream.rotated_pairs != 0 && !is_given(POSITIONS);
  return select(vec2u(), blocks, holds(fits || !is_rotated, FAULT_ROTARY_POSITION));
}

fn mean_from(sequence: u32, first_position: u32) -> Chunk {
  let keys = call.stream.source;
  var sum = Chunk();
  for (var i = 0u; i < call.block_size.value; i++) {
    let address = row_address(keys, sequence, 0, (first_position + i) % call.slots.value);
    sum += load_chunk(stream_row(call.stream, keys, address), own_chunk);
  }
  return Chunk(sum[0] / f32(call.block_size.value), sum[1] / f32(call.block_size.value));
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let position = start_thread(index, workgroup);
  let place = take_place_in_row(call.stream.channels, position.x);
  let blocks = completed_blocks(position.z);
  let block = blocks.x + place.number;
  let first_position = block * call.block_size.value;
  var is_real = place.is_whole && block < blocks.y;
  var table_rows = vec3u(first_position - call.options.first_table_position);
  if is_real && is_given(POSITIONS) {
    table_rows = load_table_rows(position.z, first_position % call.slots.value);
    is_real = holds(all(table_rows < vec3u(call.options.table_rows)), FAULT_ROTARY_POSITION);
  }

  var values = Chunk();
  if is_real { values = mean_from(position.z, first_position); }
  values = transformed(values, call.stream, is_real, table_rows);
  if is_real {
    let pooled = call.stream.destination;
    store_chunk(stream_row(call.stream, pooled, row_address(pooled, position.z, 0, block)),
                own_chunk, values);
  }
}
