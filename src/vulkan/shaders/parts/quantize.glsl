// Writes the quantised formats of a cache, with the bits that ggml and ml_dtypes give. A thread has
// one chunk of a row, and every thread has to make the call. A group of channels with a value that
// is not finite gets quants of zero, and NaN as its scale.
#include "format_traits.glsl"

const float LARGEST_QUANTIZED = 65024;  // 127 times a scale, and still an f16.
const uint F16_NAN = 0x7e00u;

// For each thread: first its extremes, then its quants with its block's scale and minimum.
shared uvec4 quantized_chunks[SCALE_TILE_VECTORS];

// Correctly rounded, where Vulkan's division may be 2.5 units off. Subnormals count as zero.
float divided(float dividend, float divisor) {
  uvec2 bits = floatBitsToUint(vec2(dividend, divisor));
  uvec2 mantissas = bits & 0x7fffffu | 0x800000u;
  ivec2 exponents = ivec2(bits >> 23 & 0xffu);
  uint shift = mantissas.x < mantissas.y ? 24 : 23;
  uint estimate = uint(float(mantissas.x) / float(mantissas.y) * float(1u << shift));
  // The remainder is small, so its low 32 bits are all of it.
  uint rest = (mantissas.x << shift) - estimate * mantissas.y;
  uint mantissa = estimate + (2 * rest + 17 * mantissas.y) / (2 * mantissas.y) - 8;
  int exponent = min(exponents.x - exponents.y + 150 - int(shift), 253);
  uint magnitude = exponents.x == 0 || exponents.y == 0 || exponent < 1
                       ? 0
                       : (uint(exponent - 1) << 23) + mantissa;
  return uintBitsToFloat(magnitude | (bits.x ^ bits.y) & 0x80000000u);
}

// In exact steps, because roundEven sends ties away from zero on lavapipe at some vector widths.
int nearest(float value, bool ties_to_even) {
  int below = int(abs(value));
  float fraction = abs(value) - float(below);
  int raised = fraction == 0.5 && ties_to_even ? below & 1 : int(fraction >= 0.5);
  return value < 0 ? -below - raised : below + raised;
}

uvec2 packed_quants(int quants[8]) {
  uvec2 words = uvec2(0);
  UNROLLED(i, 8) words[i / 4] |= (uint(quants[i]) & 0xffu) << i % 4 * 8;
  return words;
}

void store_quants(Address destination, RowFormat form, uvec2 quants) {
  if (form.vectorized) {
    Quants(destination).at[own_chunk] = quants;
    return;
  }
  for (uint channel = 8 * own_chunk; channel < min(8 * own_chunk + 8, form.channels); ++channel) {
    store_bits(advance(destination, channel, form.channel_stride), quants.x, 0xffu);
    quants = (quants >> 8) | (quants.yx << 24);
  }
}

Address cached_row(TensorView cached, NewRow row) {
  return slot_address(cached, cache_head_address(cached, row.sequence, row.head), row.slot);
}

// Of the channels that share a scale.
struct Extremes {
  float least;
  float most;
  float widest;  // The first of the largest magnitude.
  bool are_finite;
};

float saturated(float value) { return clamp(value, -LARGEST_QUANTIZED, LARGEST_QUANTIZED); }

Extremes extremes_of(float given) {
  float value = saturated(given);
  return Extremes(value, value, value, is_finite(given));
}

Extremes joined(Extremes first, Extremes next) {
  return Extremes(min(first.least, next.least), max(first.most, next.most),
                  abs(next.widest) > abs(first.widest) ? next.widest : first.widest,
                  all(bvec2(first.are_finite, next.are_finite)));
}

Extremes shared_extremes(uint chunk) {
  uvec4 words = quantized_chunks[min(first_thread + chunk, WORKGROUP_THREADS - 1)];
  vec3 values = uintBitsToFloat(words.xyz);
  return Extremes(values.x, values.y, values.z, words.w != 0);
}

Extremes extremes_around(Chunk values, uint group_channels) {
  float own[8] = elements_of(values);
  Extremes found = extremes_of(own[0]);
  UNROLLED(i, 7) found = joined(found, extremes_of(own[i + 1]));
  quantized_chunks[gl_LocalInvocationIndex] =
      uvec4(floatBitsToUint(vec3(found.least, found.most, found.widest)), found.are_finite);
  barrier();
  uint chunks = group_channels / 8, first = own_chunk / chunks * chunks;
  found = shared_extremes(first);
  UNROLLED(i, chunks - 1)
    found = joined(found, shared_extremes(min(first + i + 1, row_chunks - 1)));
  return found;
}

void store_int8(Chunk values, RowStream stream, NewRow row) {
  Extremes group = extremes_around(values, SCALE_GROUP);
  if (!row.is_real) return;
  uint scale_bits = group.are_finite ? f16_bits(vec4(divided(abs(group.widest), 127))).x : F16_NAN;
  float scale = widen_element(scale_bits, FORMAT_F16), own[8] = elements_of(values);
  int quants[8];
  UNROLLED(i, 8)
    quants[i] =
        group.are_finite ? nearest(clamp(divided(saturated(own[i]), scale), -127, 127), true) : 0;
  store_quants(cached_row(stream.destination, row), row_format(stream.destination, stream.channels),
               packed_quants(quants));
  if (8 * own_chunk % SCALE_GROUP != 0) return;
  store_bits(advance(cached_row(stream.scales, row), 8 * own_chunk / SCALE_GROUP,
                     stream.scales.channel_stride),
             scale_bits, 0xffffu);
}

int e4m3_bits(float value) {
  float magnitude = min(abs(value), 448);
  uint bits = floatBitsToUint(magnitude) - 0x3c000000u;
  int rounded = magnitude < 1.0 / 64 ? nearest(magnitude * 512, true)
                                     : int(bits + 0x7ffffu + (bits >> 20 & 1u) >> 20);
  return rounded | int(floatBitsToUint(value) >> 24 & 0x80u);
}

void store_e4m3(Chunk values, RowStream stream, NewRow row) {
  if (!row.is_real) return;
  float scale = 1, own[8] = elements_of(values);
  if (stream.scales.format != FORMAT_NONE)
    scale = load_float(head_address(stream.scales, 0, row.head), FORMAT_F32);
  int quants[8];
  UNROLLED(i, 8) quants[i] = is_finite(own[i]) ? e4m3_bits(divided(own[i], scale)) : 0x7f;
  store_quants(cached_row(stream.destination, row), row_format(stream.destination, stream.channels),
               packed_quants(quants));
}

uvec4 quantized_chunk(Chunk values, uint format, Extremes block) {
  if (!block.are_finite) return uvec4(0, 0, F16_NAN, 0);
  const float LEAST_SCALE = 1.0 / 1267650600228229401496703205376.0;  // 2^-100
  int largest_quant = (1 << quant_bits(format)) - 1;
  float minimum = has_minimum(format) ? block.least : 0, own[8] = elements_of(values);
  float scale = has_minimum(format)   ? divided(block.most - block.least, float(largest_quant))
                : has_nibbles(format) ? divided(block.widest, -float(zero_point(format)))
                                      : divided(abs(block.widest), 127);
  float inverse = abs(scale) < LEAST_SCALE ? 0 : divided(1, scale);
  int quants[8];
  UNROLLED(i, 8) {
    precise float steps = (saturated(own[i]) - minimum) * inverse;
    precise float raised = steps + (float(zero_point(format)) + 0.5);
    quants[i] = has_nibbles(format) ? min(int(raised), largest_quant) : nearest(steps, false);
  }
  return uvec4(packed_quants(quants), f16_bits(vec4(scale, minimum, 0, 0)).xy);
}

uint fifth_bits_of(uint thread) {
  uvec2 nibbles = (quantized_chunks[thread].xy >> 4 & 0x01010101u) * 0x10204080u >> 28;
  return nibbles.x | nibbles.y << 4;
}

uint two_quants(uint first, uint channel) {
  return quantized_chunks[first + channel / 8][channel / 4 % 2] >> channel % 4 * 8;
}

// The two bytes that the row has at an even offset.
uint stored_half(uint format, uint offset) {
  uint first = first_thread + offset / block_bytes(format) * 4, at = offset % block_bytes(format);
  if (at < fifth_bits_at(format)) return quantized_chunks[first][2 + at / 2];
  if (at < quants_at(format)) {
    uint thread = first + at - fifth_bits_at(format);
    return fifth_bits_of(thread) | fifth_bits_of(thread + 1) << 8;
  }
  uint channel = at - quants_at(format);
  if (!has_nibbles(format)) return two_quants(first, channel) & 0xffffu;
  return two_quants(first, channel) & 0x0f0fu | (two_quants(first, channel + 16) & 0x0f0fu) << 4;
}

// The row's threads take turns at its words, of which the first and the last may be shared.
void store_blocks(Chunk values, uint format, RowStream stream, NewRow row) {
  Extremes block = extremes_around(values, BLOCK_CHANNELS);
  barrier();
  quantized_chunks[gl_LocalInvocationIndex] = quantized_chunk(values, format, block);
  barrier();
  if (!row.is_real) return;
  Address start = cached_row(stream.destination, row);
  uint lead = byte_in_word(start), end = lead + row_chunks / 4 * block_bytes(format);
  for (uint at = 4 * own_chunk; at < end; at += 4 * row_chunks) {
    uint bits = 0, mask = 0;
    UNROLLED(i, 2) {
      if (at + 2 * i >= lead && at + 2 * i < end) {
        bits |= stored_half(format, at + 2 * i - lead) << 16 * i;
        mask |= 0xffffu << 16 * i;
      }
    }
    Address word = advance(word_around(start), at, uvec2(1, 0));
    if (mask == ~0u) {
      Word(word).bits = bits;
    } else {
      store_bits(word, bits, mask);
    }
  }
}

void store_quantized(Chunk values, uint format, RowStream stream, NewRow row) {
  if (format == FORMAT_I8) store_int8(values, stream, row);
  if (format == FORMAT_F8_E4M3) store_e4m3(values, stream, row);
  if (has_blocks(format)) store_blocks(values, format, stream, row);
}
