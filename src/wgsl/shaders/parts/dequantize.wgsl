// Reads the formats of a cache.
//
// A fetch does little arithmetic on what it loads, as that waits for the load. So a RawChunk has:
//           first.xyz                   first.w              second
//   int8    quants                                            scale
//   fp8     quants
//   blocks  the words around the quants  see BLOCK_IS_SKEWED  scale, minimum, fifth bits
#include "format_traits.wgsl"
#include "memory.wgsl"

// Added to a chunk's place in its block, if its quants start in the middle of a word.
const BLOCK_IS_SKEWED = 4u;

fn block_address(row: StoredRow, format: u32, chunk: u32) -> u32 {
  return row.address + chunk / 4 * block_bytes(format);
}

fn fetch_block_chunk(row: StoredRow, format: u32, chunk: u32) -> RawChunk {
  let block = block_address(row, format, chunk);
  let place = chunk % 4;
  let start = block + quants_at(format) + 8 * select(place, place % 2, has_nibbles(format));
  var header = vec4u(load_bits(row.bound, block), 0, 0, 0);
  if has_minimum(format) { header.y = load_bits(row.bound, block + 2); }
  if quant_bits(format) == 5 {
    header.z = load_bits(row.bound, block + fifth_bits_at(format) + place);
  }
  return RawChunk(vec4u(load_u32(row.bound, start), load_u32(row.bound, start + 4),
                        load_u32(row.bound, start + 6), place + start / 2 % 2 * BLOCK_IS_SKEWED),
                  header);
}

// Like fetch_padded_chunk. int8's scale is the caller's to add.
fn fetch_cached_chunk(given: StoredRow, format: u32, padded_chunks: u32, chunk: u32) -> RawChunk {
  var row = given;
  if format == FORMAT_F8_E4M3 { row.bound.format = FORMAT_I8; }
  if !has_blocks(format) { return fetch_padded_chunk(row, padded_chunks, chunk); }
  if is_past_row(row, padded_chunks, chunk) { return RawChunk(); }
  return fetch_block_chunk(row, format, chunk);
}

// What four quants stand for. `format` is K's or V's.
fn four_levels(quants: u32, format: u32) -> u32 {
  let levels = select(vec4u(V_LEVELS_0, V_LEVELS_1, V_LEVELS_2, V_LEVELS_3),
                      vec4u(K_LEVELS_0, K_LEVELS_1, K_LEVELS_2, K_LEVELS_3), format == K_FORMAT);
  let each = vec4u(quants) >> vec4u(0, 8, 16, 24);
  let is_odd = (each & vec4u(4)) != vec4u(0);
  let words = select(select(levels.xxxx, levels.yyyy, is_odd),
                     select(levels.zzzz, levels.wwww, is_odd), (each & vec4u(8)) != vec4u(0));
  let bytes = ((words >> (each % 4 * 8)) & vec4u(0xff)) << vec4u(0, 8, 16, 24);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}

// A byte for each channel, which is signed.
fn quants_of(raw: RawChunk, format: u32) -> vec2u {
  if !has_blocks(format) { return raw.first.xy; }
  let bytes = select(raw.first.xy, (raw.first.xy >> vec2u(16)) | (raw.first.yz << vec2u(16)),
                     raw.first.w >= BLOCK_IS_SKEWED);
  if !has_nibbles(format) { return bytes; }
  let quants = (bytes >> vec2u(raw.first.w / 2 % 2 * 4)) & vec2u(0x0f0f0f0f);
  if has_levels(format) {
    return vec2u(four_levels(quants.x, format), four_levels(quants.y, format));
  }
  let fifth_bits = vec2u(raw.second.z, raw.second.z >> 4) & vec2u(15);
  // The product deals them to the bytes.
  return quants | ((fifth_bits * 0x02040810u) & vec2u(0x10101010));
}

// The fp8 numbers in bytes 1 and 3, as f16s that are 256 times too small. Only NaN has all seven
// bits set, and then the sum carries into f16's fifth bit of exponent.
fn e4m3_as_halves(bytes: u32) -> u32 {
  let magnitudes = (bytes >> 1) & 0x3f803f80u;
  return (bytes & 0x80008000u) | magnitudes | ((magnitudes + 0x00800080u) & 0x40004000u);
}

// What the values of a KV head, as they are read here, have yet to be multiplied by.
fn head_scale(format: u32, bound: TensorRef, scales: TensorView, kv_head: u32) -> f32 {
  if format != FORMAT_F8_E4M3 { return 1; }
  if !is_given(bound) { return 256; }
  return 256 * load_float(bound, row_address(scales, 0, kv_head, 0));
}

fn widen_four_quants(quants: u32, format: u32) -> vec4f {
  if format == FORMAT_F8_E4M3 {
    return vec4f(unpack2x16float(e4m3_as_halves(quants << 8)),
                 unpack2x16float(e4m3_as_halves(quants))).xzyw;
  }
  // As the last byte of a float near 2^23, a quant with its sign flipped needs no slow conversion.
  let bytes = (vec4u(quants ^ 0x80808080u) >> vec4u(0, 8, 16, 24)) & vec4u(0xff);
  return bitcast<vec4f>(bytes | vec4u(0x4b000000)) - f32(8388736 + zero_point(format));
}

// Without their scale and minimum.
fn widen_quants(raw: RawChunk, format: u32) -> Chunk {
  let quants = quants_of(raw, format);
  return Chunk(widen_four_quants(quants.x, format), widen_four_quants(quants.y, format));
}

fn widen_cached(raw: RawChunk, format: u32) -> Chunk {
  if !is_quantized(format) { return widen(raw, format); }
  var values = widen_quants(raw, format);
  if has_group_scales(format) { values *= widen_scale(raw.second.x); }
  if !has_minimum(format) { return values; }
  let minimum = widen_scale(raw.second.y);
  return Chunk(values[0] + minimum, values[1] + minimum);
}
