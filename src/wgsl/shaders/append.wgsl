// RMS norm, rotary, conversion and the write, for the new rows of q, k and v.
//
// Grid: x is a run of rows, first through q, then k, then v; z is the sequence, unless packed. A
// thread has one chunk of one row.
// Precision: f32. A row with neither norm nor rotary meets no arithmetic before its conversion.
#include "plain_quants.wgsl"

@group(0) @binding(0) var<uniform> call: AppendParameters;

// Symmetric and orthonormal, over each run of so many chunks.
fn hadamard_rotated(given: Chunk, run_chunks: u32) -> Chunk {
  var values = Chunk(given[0] + given[1], given[0] - given[1]);
  UNROLLED(half, 2) {
    let sums = values[half].xyxy + values[half].zwzw * vec4f(1, 1, -1, -1);
    values[half] = sums.xxzz + sums.yyww * vec4f(1, -1, 1, -1);
  }
  share_channels(values);
  values = Chunk();
  let place = own_chunk % run_chunks;
  for (var other = 0u; other < run_chunks; other++) {
    let factor = select(-1.0, 1.0, countOneBits(place & other) % 2 == 0);
    let first = 8 * (own_chunk - place + other);
    UNROLLED(i, 8) { values[i / 4][i % 4] += factor * shared_channel(first + i); }
  }
  return values * inverseSqrt(f32(8 * run_chunks));
}

// Keys lose their centre, and queries note their product with it.
fn centered(given: Chunk, row: NewRow, channels: u32) -> Chunk {
  let basis = call.basis;
  var center = Chunk();
  if row.is_real {
    let address =
        row_address(basis.centers, row.sequence, row.head / basis.heads_per_center.value, 0);
    center = load_chunk(stored_row(CENTERS, basis.centers, address, channels), own_chunk);
  }
  var values = given;
  if basis.centered_stream == K_STREAM { values -= center; }
  if is_given(PRODUCT_OFFSETS) {
    let product = row_sum(dot(values[0], center[0]) + dot(values[1], center[1]));
    if own_chunk == 0 && (row.is_real || row.is_padding) {
      store_u32(PRODUCT_OFFSETS,
                row_address(basis.product_offsets, row.sequence, row.head, row.token),
                bitcast<u32>(product));
    }
  }
  return values;
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let position = start_thread(index, workgroup);
  check_starts(position);
  var kind = Q_STREAM;
  if position.x >= call.streams[K_STREAM].first_workgroup { kind = K_STREAM; }
  if position.x >= call.streams[V_STREAM].first_workgroup { kind = V_STREAM; }
  let stream = call.streams[kind];
  let place = take_place_in_row(stream.channels, position.x - stream.first_workgroup);
  let row = find_new_row(position.z, place, stream.heads.value);

  var values = Chunk();
  if row.is_real {
    let address = row_address(stream.source, row.sequence, row.head, row.token);
    let source = stream_row(stream, stream.source, address);
    if SOURCE_QUANTS != 0 {
      values = load_plain_quants(source);
    } else {
      values = load_chunk(source, own_chunk);
    }
  }
  values = transformed(values, stream, row.is_real, row.table_rows);
  if TERM_USE != 0 && row.is_real { values = with_terms(values, kind, row); }
  if is_given(CENTERS) {
    if kind == call.basis.centered_stream { values = centered(values, row, stream.channels); }
    if ((call.basis.rotated_streams >> kind) & 1) != 0 {
      values = hadamard_rotated(values, call.basis.rotated_chunks);
    }
  }

  var slot = row.slot;
  if kind == Q_STREAM { slot = Slot(row.sequence, row.token); }
  let destination = stream_row(stream, stream.destination,
                               slot_address(stream.destination, row.head, slot));
  // These constants name only quantised formats, so that all floats share a program.
  let quantized =
      select(select(FORMAT_NONE, K_FORMAT, kind == K_STREAM), V_FORMAT, kind == V_STREAM);
  if K_FORMAT >= FORMAT_PLAIN_I8 && K_FORMAT <= FORMAT_PLAIN_I4 && kind != Q_STREAM {
    store_plain_quants(values, K_FORMAT, row, destination);
  } else if quantized != FORMAT_NONE {
    store_quantized(values, quantized, stream, row, destination);
  } else if row.is_real || (kind == Q_STREAM && row.is_padding) {
    if !row.is_real { values = Chunk(); }
    store_chunk(destination, own_chunk, values);
  }
}
