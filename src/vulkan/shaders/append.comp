// RMS norm, rotary, conversion and the write, for the new rows of q, k and v.
//
// Grid: x is a run of rows, first through q, then k, then v; z is the sequence, unless
// packed. A thread has one chunk of one row, and meets the row's other chunks in shared memory.
// Precision: f32. A row with neither norm nor rotary meets no arithmetic before its conversion.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { AppendParameters call; };

#include "parts/untrusted.glsl"

#include "parts/norm_rotary.glsl"

#include "parts/new_row.glsl"
#include "parts/quantize.glsl"

#include "parts/plain_quants.glsl"

// Symmetric and orthonormal, over each run of so many chunks.
Chunk hadamard_rotated(Chunk values, uint run_chunks) {
  values = Chunk(values[0] + values[1], values[0] - values[1]);
  UNROLLED(part, 2) {
    vec4 sums = values[part].xyxy + values[part].zwzw * vec4(1, 1, -1, -1);
    values[part] = sums.xxzz + sums.yyww * vec4(1, -1, 1, -1);
  }
  share_channels(values);
  float sums[8] = elements_of(ZERO_CHUNK);
  uint place = own_chunk % run_chunks;
  for (uint other = 0; other < run_chunks; ++other) {
    float factor = bitCount(place & other) % 2 == 0 ? 1 : -1;
    UNROLLED(i, 8) sums[i] += factor * shared_channel(8 * (own_chunk - place + other) + i);
  }
  return chunk_of(sums) * inversesqrt(float(8 * run_chunks));
}

// Keys lose their centre, and queries note their product with it.
Chunk centered(Chunk values, NewRow row, uint channels) {
  Chunk center = ZERO_CHUNK;
  if (row.is_real) {
    center = load_chunk(head_address(call.basis.centers, row.sequence,
                                     divide(row.head, call.basis.heads_per_center)),
                        row_format(call.basis.centers, channels), own_chunk);
  }
  if (call.basis.centered_stream == K_STREAM) values -= center;
  if (call.basis.product_offsets.format != FORMAT_NONE) {
    float product = row_sum(dot(values[0], center[0]) + dot(values[1], center[1]));
    if (own_chunk == 0 && (row.is_real || row.is_padding))
      Word(row_address(call.basis.product_offsets, row.sequence, row.head, row.token)).bits =
          floatBitsToUint(product);
  }
  return values;
}

void main() {
  uvec3 position = grid_position();
  uint kind = position.x >= call.streams[V_STREAM].first_workgroup   ? V_STREAM
              : position.x >= call.streams[K_STREAM].first_workgroup ? K_STREAM
                                                                     : Q_STREAM;
  RowStream stream = call.streams[kind];
  uint rows, row_in_run = take_place_in_row(stream.channels, rows);
  NewRow row = find_new_row(position.z, (position.x - stream.first_workgroup) * rows + row_in_run,
                            stream.heads, row_in_run < rows);

  Chunk values = ZERO_CHUNK;
  if (row.is_real) {
    Address source = row_address(stream.source, row.sequence, row.head, row.token);
    RowFormat form = row_format(stream.source, stream.channels);
    values =
        SOURCE_QUANTS != 0 ? load_plain_quants(source, form) : load_chunk(source, form, own_chunk);
  }
  values = transformed(values, stream, row.is_real, row.table_rows);
  if (TERM_USE != 0 && row.is_real) values = with_terms(values, kind, row);
  if (has(CHANGES_BASIS)) {
    if (kind == call.basis.centered_stream) values = centered(values, row, stream.channels);
    if ((call.basis.rotated_streams >> kind & 1u) != 0)
      values = hadamard_rotated(values, call.basis.rotated_chunks);
  }

  // These constants name only quantised formats, so that all floats share a pipeline.
  uint quantized = kind == K_STREAM ? K_FORMAT : kind == V_STREAM ? V_FORMAT : FORMAT_NONE;
  if (K_FORMAT >= FORMAT_PLAIN_I8 && K_FORMAT <= FORMAT_PLAIN_I4 && kind != Q_STREAM) {
    store_plain_quants(values, K_FORMAT, stream, row);
  } else if (quantized != FORMAT_NONE) {
    store_quantized(values, quantized, stream, row);
  } else if (row.is_real || (kind == Q_STREAM && row.is_padding)) {
    Address destination = kind == Q_STREAM
                              ? row_address(stream.destination, row.sequence, row.head, row.token)
                              : cached_row(stream.destination, row);
    store_chunk(destination, row_format(stream.destination, stream.channels), own_chunk,
                row.is_real ? values : ZERO_CHUNK);
  }
}
