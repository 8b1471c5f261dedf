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

fn load_plain_codes(source: StoredRow) -> Chunk {
  var codes = Chunk();
  if SOURCE_CODES == FORMAT_PLAIN_I8 {
    let bytes = bitcast<vec2i>(fetch_chunk(source, own_chunk).first.xy);
    UNROLLED(i, 8) { codes[i / 4][i % 4] = f32(extractBits(bytes[i / 4], i % 4 * 8, 8)); }
    return codes;
  }
  UNROLLED(pair, 4) {
    let nibbles =
        load_bits(source.seat, source.address + (4 * own_chunk + pair) * source.channel_stride);
    UNROLLED(i, 2) { codes[pair / 2][pair % 2 * 2 + i] = f32((nibbles >> (4 * i)) & 15) - 8; }
  }
  return codes;
}

fn store_plain_codes(values: Chunk, format: u32, row: NewRow, destination: StoredRow) {
  if !row.is_real { return; }
  let limit = select(8.0, 128.0, format == FORMAT_PLAIN_I8);
  var codes = vec2u();
  UNROLLED(i, 8) {
    let value = values[i / 4][i % 4];
    let fits = holds(is_finite(value), FAULT_NOT_FINITE);
    add_code(&codes, i, select(0, nearest(clamp(value, -limit, limit - 1), true), fits));
  }
  if format == FORMAT_PLAIN_I8 {
    store_codes(destination, codes);
    return;
  }
  let nibbles = (codes ^ vec2u(0x08080808)) & vec2u(0x0f0f0f0f);
  UNROLLED(pair, 4) {
    let both = nibbles[pair / 2] >> (pair % 2 * 16);
    store_bits(destination.seat,
               destination.address + (4 * own_chunk + pair) * destination.channel_stride,
               both | (both >> 4), 0xffu);
  }
}
