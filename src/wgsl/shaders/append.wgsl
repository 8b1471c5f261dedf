// RMS norm, rotary, conversion and the write, for the new rows of q, k and v.
//
// Grid: x is a run of rows, first through q, then k, then v; z is the batch entry, unless packed. A
// thread has one chunk of one row.
// Precision: f32. A row with neither norm nor rotary meets no arithmetic before its conversion.
#include "new_row.wgsl"
#include "norm_rotary.wgsl"

@group(0) @binding(0) var<uniform> call: AppendParameters;

// A division may be 2.5 units off, which could tip a rounding. This mends it.
fn divided(dividends: vec4f, divisor: f32) -> vec4f {
  let quotients = dividends / divisor;
  return quotients + fma(-quotients, vec4f(divisor), dividends) / divisor;
}

// In exact steps, because `round` sends ties away from zero on lavapipe at some vector widths.
fn nearest_ties_to_even(values: vec4f) -> vec4i {
  let below = vec4i(abs(values));
  let fractions = abs(values) - vec4f(below);
  let raised = select(vec4i(fractions > vec4f(0.5)), below & vec4i(1), fractions == vec4f(0.5));
  return vec4i(sign(values)) * (below + raised);
}

fn four_codes(values: vec4f, scale: f32) -> u32 {
  if scale == 0 { return 0; }
  let codes = nearest_ties_to_even(clamp(divided(values, scale), vec4f(-127), vec4f(127)));
  let bytes = (vec4u(codes) & vec4u(0xff)) << vec4u(0, 8, 16, 24);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}

fn store_codes(row: StoredRow, all_codes: vec2u) {
  if row.seat.is_vectorized {
    store_pair(row.seat.slot, row.address / 8 + own_chunk, all_codes);
    return;
  }
  var codes = all_codes;
  for (var channel = 8 * own_chunk; channel < min(8 * own_chunk + 8, row.channels); channel++) {
    store_bits(row.seat, row.address + channel * row.channel_stride, codes.x, 0xffu);
    codes = (codes >> vec2u(8)) | (codes.yx << vec2u(24));
  }
}

// A group with a value that is not finite gets codes of zero, and NaN as its scale.
fn quantize_and_store(given: Chunk, stream: RowStream, row: NewRow, destination: StoredRow) {
  const LARGEST = vec4f(65024);  // 127 times a scale, and still an f16.
  const NOT_FINITE = 2 * LARGEST.x;
  const GROUP_CHUNKS = SCALE_GROUP / 8;
  var all_finite = true;
  UNROLLED(i, 8) { all_finite &= is_finite(given[i / 4][i % 4]); }
  let values = Chunk(clamp(given[0], -LARGEST, LARGEST), clamp(given[1], -LARGEST, LARGEST));
  let group = own_chunk / GROUP_CHUNKS;
  let first_chunk = group * GROUP_CHUNKS;
  let largest = reduce(select(NOT_FINITE, largest_magnitude(values), all_finite), first_chunk,
                       min(GROUP_CHUNKS, row_chunks - first_chunk), true);
  if !row.is_real { return; }
  let scale_bits = select(f16_bits(divided(vec4f(largest), 127)).x, 0x7e00u, largest == NOT_FINITE);
  let scale = select(widen_element(scale_bits, FORMAT_F16), 0, largest == NOT_FINITE);
  store_codes(destination, vec2u(four_codes(values[0], scale), four_codes(values[1], scale)));
  if own_chunk == first_chunk {
    let scales = cached_address(stream.scales, row.head, row.location);
    store_bits(seat_of(stream.scales), scales + group * stream.scales.channel_stride.x, scale_bits,
               0xffffu);
  }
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
    let address = row_address(stream.source, row.entry, row.head, row.token);
    values = load_chunk(stream_row(stream, stream.source, address), own_chunk);
  }
  values = transformed(values, stream, row.is_real, row.table_row);

  var location = row.location;
  if kind == Q_STREAM { location = Location(row.entry, row.token); }
  let destination = stream_row(stream, stream.destination,
                               cached_address(stream.destination, row.head, location));
  if stream.destination.format == FORMAT_I8 {
    quantize_and_store(values, stream, row, destination);
  } else if row.is_real || (kind == Q_STREAM && row.is_padding) {
    if !row.is_real { values = Chunk(); }
    store_chunk(destination, own_chunk, values);
  }
}
