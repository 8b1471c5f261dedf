// Writes the quantised formats of a cache, with the bits that ggml and ml_dtypes give. A thread has
// one chunk of a row, and every thread has to make the call. A group of channels with a value that
// is not finite gets quants of zero, and NaN as its scale.
#include "format_traits.wgsl"
#include "new_row.wgsl"
#include "norm_rotary.wgsl"

const LARGEST_QUANTIZED = 65024f;  // 127 times a scale, and still an f16.
const F16_NAN = 0x7e00u;

// For each thread: first its extremes, then its quants with its block's scale and minimum.
var<workgroup> quantized_chunks: array<vec4u, SCALE_TILE_VECTORS>;

// Correctly rounded, where WGSL's division may be 2.5 units off. Subnormals count as zero.
fn divided(dividend: f32, divisor: f32) -> f32 {
  let bits = bitcast<vec2u>(vec2f(dividend, divisor));
  let mantissas = (bits & vec2u(0x7fffff)) | vec2u(0x800000);
  let exponents = vec2i((bits >> vec2u(23)) & vec2u(0xff));
  let shift = select(23u, 24u, mantissas.x < mantissas.y);
  let estimate = u32(f32(mantissas.x) / f32(mantissas.y) * f32(1u << shift));
  // The remainder is small, so its low 32 bits are all of it.
  let rest = (mantissas.x << shift) - estimate * mantissas.y;
  let mantissa = estimate + (2 * rest + 17 * mantissas.y) / (2 * mantissas.y) - 8;
  let exponent = min(exponents.x - exponents.y + 150 - i32(shift), 253);
  let is_zero = any(exponents == vec2i(0)) || exponent < 1;
  let magnitude = select((u32(exponent - 1) << 23) + mantissa, 0, is_zero);
  return bitcast<f32>(magnitude | ((bits.x ^ bits.y) & 0x80000000u));
}

// Keeps a product from being fused with the sum that follows.
fn rounded(product: f32) -> f32 { return bitcast<f32>(bitcast<u32>(product) ^ call.origin.zero); }

// In exact steps, because `round` sends ties away from zero on lavapipe at some vector widths.
fn nearest(value: f32, ties_to_even: bool) -> i32 {
  let below = i32(abs(value));
  let fraction = abs(value) - f32(below);
  let magnitude = below + select(i32(fraction >= 0.5), below & 1, fraction == 0.5 && ties_to_even);
  return select(magnitude, -magnitude, value < 0);
}

fn add_quant(quants: ptr<function, vec2u>, channel: u32, quant: i32) {
  (*quants)[channel / 4] |= (u32(quant) & 0xff) << (channel % 4 * 8);
}

fn store_quants(row: StoredRow, all_quants: vec2u) {
  if row.bound.is_vectorized {
    store_pair(row.bound.binding, row.address / 8 + own_chunk, all_quants);
    return;
  }
  var quants = all_quants;
  for (var channel = 8 * own_chunk; channel < min(8 * own_chunk + 8, row.channels); channel++) {
    store_bits(row.bound, row.address + channel * row.channel_stride, quants.x, 0xffu);
    quants = (quants >> vec2u(8)) | (quants.yx << vec2u(24));
  }
}

// Of the channels that share a scale.
struct Extremes {
  least: f32,
  most: f32,
  widest: f32,  // The first of the largest magnitude.
  are_finite: bool,
}

fn saturated(value: f32) -> f32 { return clamp(value, -LARGEST_QUANTIZED, LARGEST_QUANTIZED); }

fn extremes_of(given: f32) -> Extremes {
  let value = saturated(given);
  return Extremes(value, value, value, is_finite(given));
}

fn joined(first: Extremes, next: Extremes) -> Extremes {
  return Extremes(min(first.least, next.least), max(first.most, next.most),
                  select(first.widest, next.widest, abs(next.widest) > abs(first.widest)),
                  first.are_finite & next.are_finite);
}

fn shared_extremes(chunk: u32) -> Extremes {
  let words = quantized_chunks[min(first_thread + chunk, WORKGROUP_THREADS - 1)];
  let values = bitcast<vec3f>(words.xyz);
  return Extremes(values.x, values.y, values.z, words.w != 0);
}

fn extremes_around(values: Chunk, group_channels: u32) -> Extremes {
  var found = extremes_of(values[0][0]);
  UNROLLED(i, 7) { found = joined(found, extremes_of(values[(i + 1) / 4][(i + 1) % 4])); }
  quantized_chunks[thread] =
      vec4u(bitcast<vec3u>(vec3f(found.least, found.most, found.widest)), u32(found.are_finite));
  workgroupBarrier();
  let chunks = group_channels / 8;
  let first = own_chunk / chunks * chunks;
  found = shared_extremes(first);
  for (var i = 1u; i < chunks; i++) {
    found = joined(found, shared_extremes(min(first + i, row_chunks - 1)));
  }
  return found;
}

fn store_int8(values: Chunk, stream: RowStream, row: NewRow, destination: StoredRow) {
  let group = extremes_around(values, SCALE_GROUP);
  if !row.is_real { return; }
  let scale_bits =
      select(F16_NAN, f16_bits(vec4f(divided(abs(group.widest), 127))).x, group.are_finite);
  let scale = widen_scale(scale_bits);
  var quants = vec2u();
  UNROLLED(i, 8) {
    let steps = divided(saturated(values[i / 4][i % 4]), scale);
    add_quant(&quants, i, nearest(clamp(steps, -127, 127), true));
  }
  store_quants(destination, select(vec2u(), quants, group.are_finite));
  if 8 * own_chunk % SCALE_GROUP != 0 { return; }
  let scales = slot_address(stream.scales, row.head, row.slot);
  store_bits(tensor_ref_of(stream.scales),
             scales + 8 * own_chunk / SCALE_GROUP * stream.scales.channel_stride.x, scale_bits,
             0xffffu);
}

fn e4m3_bits(value: f32) -> i32 {
  let magnitude = min(abs(value), 448);
  let bits = bitcast<u32>(magnitude) - 0x3c000000u;
  let normal = i32((bits + 0x7ffffu + ((bits >> 20) & 1)) >> 20);
  return select(normal, nearest(magnitude * 512, true), magnitude < 0x1p-6f) |
         i32((bitcast<u32>(value) >> 24) & 0x80);
}

fn store_e4m3(values: Chunk, stream: RowStream, row: NewRow, destination: StoredRow) {
  if !row.is_real { return; }
  var scale = 1.0;
  if stream.scales.format != FORMAT_NONE {
    scale = load_float(tensor_ref_of(stream.scales), row_address(stream.scales, 0, row.head, 0));
  }
  var quants = vec2u();
  UNROLLED(i, 8) {
    let value = values[i / 4][i % 4];
    add_quant(&quants, i, select(0x7f, e4m3_bits(divided(value, scale)), is_finite(value)));
  }
  store_quants(destination, quants);
}

fn block_scale(format: u32, block: Extremes) -> f32 {
  if has_minimum(format) {
    return divided(block.most - block.least, f32((1u << quant_bits(format)) - 1));
  }
  if has_nibbles(format) { return divided(block.widest, -f32(zero_point(format))); }
  return divided(abs(block.widest), 127);
}

fn quantized_chunk(values: Chunk, format: u32, block: Extremes) -> vec4u {
  if !block.are_finite { return vec4u(0, 0, F16_NAN, 0); }
  let minimum = select(0, block.least, has_minimum(format));
  let scale = block_scale(format, block);
  let inverse = select(divided(1, scale), 0, abs(scale) < 0x1p-100f);
  var quants = vec2u();
  UNROLLED(i, 8) {
    let steps = rounded(rounded(saturated(values[i / 4][i % 4]) - minimum) * inverse);
    let narrow_quant =
        min(i32(steps + rounded(f32(zero_point(format)) + 0.5)), (1i << quant_bits(format)) - 1);
    add_quant(&quants, i, select(nearest(steps, false), narrow_quant, has_nibbles(format)));
  }
  return vec4u(quants, f16_bits(vec4f(scale, minimum, 0, 0)).xy);
}

fn fifth_bits_of(owner: u32) -> u32 {
  let nibbles =
      (((quantized_chunks[owner].xy >> vec2u(4)) & vec2u(0x01010101)) * 0x10204080u) >> vec2u(28);
  return nibbles.x | (nibbles.y << 4);
}

fn two_quants(first: u32, channel: u32) -> u32 {
  return quantized_chunks[first + channel / 8][channel / 4 % 2] >> (channel % 4 * 8);
}

// The two bytes that the row has at an even offset.
fn stored_half(format: u32, offset: u32) -> u32 {
  let first = first_thread + offset / block_bytes(format) * 4;
  let at = offset % block_bytes(format);
  if at < fifth_bits_at(format) { return quantized_chunks[first][2 + at / 2]; }
  if at < quants_at(format) {
    let owner = first + at - fifth_bits_at(format);
    return fifth_bits_of(owner) | (fifth_bits_of(owner + 1) << 8);
  }
  let channel = at - quants_at(format);
  if !has_nibbles(format) { return two_quants(first, channel) & 0xffff; }
  return (two_quants(first, channel) & 0x0f0f) | ((two_quants(first, channel + 16) & 0x0f0f) << 4);
}

// The row's threads take turns at its words, of which the first and the last may be shared.
fn store_blocks(values: Chunk, format: u32, row: NewRow, destination: StoredRow) {
  let block = extremes_around(values, BLOCK_CHANNELS);
  workgroupBarrier();
  quantized_chunks[thread] = quantized_chunk(values, format, block);
  workgroupBarrier();
  if !row.is_real { return; }
  let lead = destination.address % 4;
  let end = lead + row_chunks / 4 * block_bytes(format);
  for (var at = 4 * own_chunk; at < end; at += 4 * row_chunks) {
    var bits = 0u;
    var mask = 0u;
    UNROLLED(i, 2) {
      if at + 2 * i >= lead && at + 2 * i < end {
        bits |= stored_half(format, at + 2 * i - lead) << (16 * i);
        mask |= 0xffffu << (16 * i);
      }
    }
    if mask == 0xffffffffu {
      store_u32(destination.bound, destination.address - lead + at, bits);
    } else {
      store_bits(destination.bound, destination.address - lead + at, bits, mask);
    }
  }
}

fn store_quantized(values: Chunk, format: u32, stream: RowStream, row: NewRow,
                   destination: StoredRow) {
  if format == FORMAT_I8 { store_int8(values, stream, row, destination); }
  if format == FORMAT_F8_E4M3 { store_e4m3(values, stream, row, destination); }
  if has_blocks(format) { store_blocks(values, format, row, destination); }
}
