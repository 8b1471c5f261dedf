// The words that prefill_tiled multiplies. A word holds one f32, or in the DOT2 flavour two f16,
// whose two products one instruction adds to an f32 sum.

#ifdef FLAVOUR_DOT2
const uint WORD_TERMS = 2;
// Weights are made 2^15 times too large, or f16 would drop the long tail of a peaked row.
const float WEIGHT_SCALE = 32768;

// clang-format off
spirv_instruction(extensions = ["SPV_VALVE_mixed_float_dot_product"], capabilities = [6912], id = 6916)
float dot2_add(f16vec2 a, f16vec2 b, float sum);
// clang-format on

float multiply_add(uint a, uint b, float sum) {
  return dot2_add(unpackFloat2x16(a), unpackFloat2x16(b), sum);
}

uint word_of(float first, float last) { return packFloat2x16(f16vec2(first, last)); }

// The words of a chunk's channels.
RawChunk words_of(Chunk values) {
  return RawChunk(uvec4(word_of(values[0].x, values[0].y), word_of(values[0].z, values[0].w),
                        word_of(values[1].x, values[1].y), word_of(values[1].z, values[1].w)),
                  uvec4(0));
}

RawChunk cached_words(RawChunk raw, uint format) {
  if (format == FORMAT_F16) return raw;
  // Only an f32 can be too large, and `narrow` saturates.
  if (format == FORMAT_F32) return narrow(widen(raw, format), FORMAT_F16);
  return words_of(widen_cached(raw, format));
}

// A word for each channel, with that channel of both keys.
RawChunk value_words(RawChunk first_key, RawChunk last_key) {
  uvec4 first = cached_words(first_key, V_FORMAT).first;
  uvec4 last = cached_words(last_key, V_FORMAT).first;
  uvec4 even = first & 0xffffu | last << 16, odd = first >> 16 | last & 0xffff0000u;
  return RawChunk(uvec4(even.x, odd.x, even.y, odd.y), uvec4(even.z, odd.z, even.w, odd.w));
}

#else
const uint WORD_TERMS = 1;
const float WEIGHT_SCALE = 1;

float multiply_add(uint a, uint b, float sum) {
  return fma(uintBitsToFloat(a), uintBitsToFloat(b), sum);
}

uint word_of(float first, float last) { return floatBitsToUint(first); }
RawChunk words_of(Chunk values) { return narrow(values, FORMAT_F32); }
RawChunk cached_words(RawChunk raw, uint format) { return words_of(widen_cached(raw, format)); }

RawChunk value_words(RawChunk first_key, RawChunk last_key) {
  return cached_words(first_key, V_FORMAT);
}
#endif

// Queries of a wider format are brought into f16's range by a power of two for each row.
const bool RESCALES_QUERIES = WORD_TERMS == 2 && Q_FORMAT != FORMAT_F16;

RawChunk query_words(RawChunk raw, float unit) {
  if (!RESCALES_QUERIES) return cached_words(raw, Q_FORMAT);
  return words_of(widen(raw, Q_FORMAT) * inverse_of_unit(unit));
}
