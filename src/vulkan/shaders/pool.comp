// The mean of each block of keys that a step completes, then its norm and rotary.
//
// Grid: x is a run of the sequence's new blocks, z the sequence. A thread has one chunk of
// one block. Precision: f32.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { PoolParameters call; };

#include "parts/untrusted.glsl"

#include "parts/norm_rotary.glsl"

// From x up to y. A sequence with a bad number has none.
uvec2 completed_blocks(uint sequence) {
  uint keys = has(HAS_KV_LENGTHS) ? uint(load_number(call.kv_lengths, sequence)) : call.keys;
  uint tokens = has(HAS_Q_LENGTHS) ? uint(load_number(call.q_lengths, sequence)) : call.new_tokens;
  if (!holds(keys <= call.options.most_keys, FAULT_KV_LENGTH) ||
      !holds(tokens <= call.new_tokens && (tokens <= keys || !has(HAS_Q_LENGTHS)), FAULT_Q_LENGTH))
    return uvec2(0);
  uint begin = divide(keys - min(tokens, keys), call.block_size),
       end = divide(keys, call.block_size);
  bool fits = (end - 1) * call.block_size.value < call.options.table_rows;
  bool is_rotated = begin < end && call.stream.rotated_pairs != 0 && !has(HAS_ROTARY_POSITIONS);
  return holds(fits || !is_rotated, FAULT_ROTARY_POSITION) ? uvec2(begin, end) : uvec2(0);
}

Chunk mean_from(uint sequence, uint first_position) {
  Chunk sum = ZERO_CHUNK;
  for (uint i = 0; i < call.block_size.value; ++i) {
    Address key =
        row_address(call.stream.source, sequence, 0, remainder(first_position + i, call.slots));
    sum += load_chunk(key, row_format(call.stream.source, call.stream.channels), own_chunk);
  }
  return sum / float(call.block_size.value);
}

void main() {
  uvec3 position = grid_position();
  uint rows, row_in_run = take_place_in_row(call.stream.channels, rows);
  uvec2 blocks = completed_blocks(position.z);
  uint block = blocks.x + position.x * rows + row_in_run;
  uint first_position = block * call.block_size.value;
  bool is_real = row_in_run < rows && block < blocks.y;
  uvec3 table_rows = uvec3(first_position - call.options.first_table_position);
  if (is_real && has(HAS_ROTARY_POSITIONS)) {
    table_rows = load_table_rows(position.z, remainder(first_position, call.slots));
    is_real =
        holds(all(lessThan(table_rows, uvec3(call.options.table_rows))), FAULT_ROTARY_POSITION);
  }

  Chunk values = is_real ? mean_from(position.z, first_position) : ZERO_CHUNK;
  values = transformed(values, call.stream, is_real, table_rows);
  if (is_real) {
    store_chunk(row_address(call.stream.destination, position.z, 0, block),
                row_format(call.stream.destination, call.stream.channels), own_chunk, values);
  }
}
