// Conversions between floats and stored bits. Kernels move channels in chunks of eight.

#define Chunk mat2x4
const Chunk ZERO_CHUNK = Chunk(0);

// An array, unlike a vector, stays in registers when an unrolled loop indexes it.
Chunk chunk_of(float e[8]) { return Chunk(e[0], e[1], e[2], e[3], e[4], e[5], e[6], e[7]); }

float[8] elements_of(Chunk c) {
  return float[](c[0].x, c[0].y, c[0].z, c[0].w, c[1].x, c[1].y, c[1].z, c[1].w);
}

// A chunk as it lies in memory. Of the floats, only f32 fills `second`. Bytes are in `first.xy`.
struct RawChunk {
  uvec4 first;
  uvec4 second;
};

// Scales and fp8 need f16's subnormals, which are made from integers on a device that flushes them.
vec2 widen_halves(uint word) {
  vec2 values = unpackHalf2x16(word);
  if (FLUSHES_F16 == 0) return values;
  uvec2 halves = uvec2(word, word >> 16);
  uvec2 subnormal = floatBitsToUint(vec2(halves & 0x3ffu) * exp2(-24.0)) | (halves & 0x8000u) << 16;
  return mix(values, uintBitsToFloat(subnormal), equal(halves & 0x7c00u, uvec2(0)));
}

vec2 widen_pair(uint word, uint format) {
  if (format == FORMAT_F16) return widen_halves(word);
  return uintBitsToFloat(uvec2(word << 16, word & 0xffff0000u));
}

float widen_element(uint bits, uint format) {
  return format == FORMAT_F32 ? uintBitsToFloat(bits) : widen_pair(bits, format).x;
}

Chunk widen(RawChunk raw, uint format) {
  if (format == FORMAT_F32) return Chunk(uintBitsToFloat(raw.first), uintBitsToFloat(raw.second));
  return Chunk(widen_pair(raw.first.x, format), widen_pair(raw.first.y, format),
               widen_pair(raw.first.z, format), widen_pair(raw.first.w, format));
}

// Rounds to nearest even, and saturates finite values. packHalf2x16 would leave both to the driver.
uvec4 f16_bits(vec4 values) {
  const uint LARGEST_F16 = 0x477fe000u, SMALLEST_NORMAL_F16 = 0x38800000u;
  uvec4 bits = floatBitsToUint(values) & 0x7fffffffu;
  uvec4 magnitude = min(bits, LARGEST_F16);
  uvec4 normal = (magnitude - 0x38000000u + 0xfffu + ((magnitude >> 13) & 1u)) >> 13;
  // The last bit of a float near 0.5 weighs as much as that of a subnormal f16.
  uvec4 subnormal = floatBitsToUint(uintBitsToFloat(magnitude) + 0.5) - floatBitsToUint(0.5);
  uvec4 rounded = mix(normal, subnormal, lessThan(magnitude, uvec4(SMALLEST_NORMAL_F16)));
  rounded = mix(rounded, uvec4(0x7c00u), equal(bits, uvec4(0x7f800000u)));
  rounded = mix(rounded, uvec4(0x7e00u), greaterThan(bits, uvec4(0x7f800000u)));
  return rounded | ((floatBitsToUint(values) >> 16) & 0x8000u);
}

uvec4 bf16_bits(vec4 values) {
  uvec4 bits = floatBitsToUint(values);
  uvec4 rounded = (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
  return mix(rounded, uvec4(0x7fc0u), greaterThan(bits & 0x7fffffffu, uvec4(0x7f800000u)));
}

uvec2 narrow_four(vec4 values, uint format) {
  uvec4 bits = format == FORMAT_F16 ? f16_bits(values) : bf16_bits(values);
  return bits.xz | (bits.yw << 16);
}

RawChunk narrow(Chunk chunk, uint format) {
  if (format == FORMAT_F32) return RawChunk(floatBitsToUint(chunk[0]), floatBitsToUint(chunk[1]));
  return RawChunk(uvec4(narrow_four(chunk[0], format), narrow_four(chunk[1], format)), uvec4(0));
}

float largest_magnitude(Chunk values, float so_far) {
  vec4 largest = max(abs(values[0]), abs(values[1]));
  return max(so_far, max(max(largest.x, largest.y), max(largest.z, largest.w)));
}

// The power of two that, divided out, leaves a magnitude just under 2^15.
float unit_for(float magnitude) {
  return uintBitsToFloat((clamp(floatBitsToUint(magnitude) >> 23, 15u, 254u) - 14) << 23);
}

float inverse_of_unit(float unit) { return uintBitsToFloat((254u << 23) - floatBitsToUint(unit)); }
