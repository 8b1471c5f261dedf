// The ONNX operators' caches, whose scales are fixed; see core::Append.
#include "quantize.wgsl"

fn with_terms(given: Chunk, kind: u32, row: NewRow) -> Chunk {
  let terms = call.terms[kind];
  let address = row_address(terms.values, 0, row.head / terms.group_heads.value, 0);
  let own = load_chunk(stream_row(call.streams[kind], terms.values, address), own_chunk);
  if TERM_USE == TERMS_ARE_BIASES { return given + own; }
  if kind == Q_STREAM { return Chunk(given[0] * own[0], given[1] * own[1]); }
  var values = given;
  UNROLLED(i, 8) {
    let value = values[i / 4][i % 4];
    values[i / 4][i % 4] = select(value, divided(value, own[i / 4][i % 4]), is_finite(value));
  }
  return values;
}

fn load_plain_quants(source: StoredRow) -> Chunk {
  var quants = Chunk();
  if SOURCE_QUANTS == FORMAT_PLAIN_I8 {
    let bytes = bitcast<vec2i>(fetch_chunk(source, own_chunk).first.xy);
    UNROLLED(i, 8) { quants[i / 4][i % 4] = f32(extractBits(bytes[i / 4], i % 4 * 8, 8)); }
    return quants;
  }
  UNROLLED(pair, 4) {
    let nibbles =
        load_bits(source.bound, source.address + (4 * own_chunk + pair) * source.channel_stride);
    UNROLLED(i, 2) { quants[pair / 2][pair % 2 * 2 + i] = f32((nibbles >> (4 * i)) & 15) - 8; }
  }
  return quants;
}

fn store_plain_quants(values: Chunk, format: u32, row: NewRow, destination: StoredRow) {
  if !row.is_real { return; }
  let limit = select(8.0, 128.0, format == FORMAT_PLAIN_I8);
  var quants = vec2u();
  UNROLLED(i, 8) {
    let value = values[i / 4][i % 4];
    let fits = holds(is_finite(value), FAULT_NOT_FINITE);
    add_quant(&quants, i, select(0, nearest(clamp(value, -limit, limit - 1), true), fits));
  }
  if format == FORMAT_PLAIN_I8 {
    store_quants(destination, quants);
    return;
  }
  let nibbles = (quants ^ vec2u(0x08080808)) & vec2u(0x0f0f0f0f);
  UNROLLED(pair, 4) {
    let both = nibbles[pair / 2] >> (pair % 2 * 16);
    store_bits(destination.bound,
               destination.address + (4 * own_chunk + pair) * destination.channel_stride,
               both | (both >> 4), 0xffu);
  }
}
