// Conversions between floats and stored bits. Kernels move channels in chunks of eight.

alias Chunk = mat2x4f;

// A chunk as it lies in memory. Of the floats, only f32 fills `second`. Bytes are in `first.xy`.
struct RawChunk {
  first: vec4u,
  second: vec4u,
}

fn add_weighted(sum: Chunk, values: Chunk, weight: f32) -> Chunk {
  return Chunk(fma(values[0], vec4f(weight), sum[0]), fma(values[1], vec4f(weight), sum[1]));
}

fn largest_of(values: vec4f) -> f32 {
  return max(max(values.x, values.y), max(values.z, values.w));
}
fn largest_magnitude(values: Chunk) -> f32 {
  return largest_of(max(abs(values[0]), abs(values[1])));
}

fn widen_pair(word: u32, format: u32) -> vec2f {
  if format == FORMAT_F16 { return unpack2x16float(word); }
  return bitcast<vec2f>(vec2u(word << 16, word & 0xffff0000u));
}

fn widen_element(bits: u32, format: u32) -> f32 {
  if format == FORMAT_F32 { return bitcast<f32>(bits); }
  return widen_pair(bits, format).x;
}

// A small scale is a subnormal f16, which unpack2x16float may flush.
fn widen_scale(bits: u32) -> f32 {
  let subnormal = bitcast<u32>(f32(bits & 0x3ffu) * 0x1p-24f) | ((bits & 0x8000u) << 16);
  return select(unpack2x16float(bits).x, bitcast<f32>(subnormal), (bits & 0x7c00u) == 0);
}

fn widen(raw: RawChunk, format: u32) -> Chunk {
  if format == FORMAT_F32 { return Chunk(bitcast<vec4f>(raw.first), bitcast<vec4f>(raw.second)); }
  return Chunk(vec4f(widen_pair(raw.first.x, format), widen_pair(raw.first.y, format)),
               vec4f(widen_pair(raw.first.z, format), widen_pair(raw.first.w, format)));
}

// Rounds to nearest even, and saturates finite values. pack2x16float truncates on Direct3D 12.
fn f16_bits(values: vec4f) -> vec4u {
  const LARGEST_F16 = vec4u(0x477fe000);
  const SMALLEST_NORMAL_F16 = vec4u(0x38800000);
  let bits = bitcast<vec4u>(values) & vec4u(0x7fffffff);
  let magnitude = min(bits, LARGEST_F16);
  let normal = (magnitude - 0x37fff001u + ((magnitude >> vec4u(13)) & vec4u(1))) >> vec4u(13);
  // The last bit of a float near 0.5 weighs as much as that of a subnormal f16.
  let subnormal = bitcast<vec4u>(bitcast<vec4f>(magnitude) + 0.5) - 0x3f000000u;
  let finite = select(normal, subnormal, magnitude < SMALLEST_NORMAL_F16);
  let rounded = select(finite, vec4u(0x7c00), bits == vec4u(0x7f800000));
  let signs = (bitcast<vec4u>(values) >> vec4u(16)) & vec4u(0x8000);
  return select(rounded, vec4u(0x7e00), bits > vec4u(0x7f800000)) | signs;
}

fn bf16_bits(values: vec4f) -> vec4u {
  let bits = bitcast<vec4u>(values);
  let rounded = (bits + 0x7fffu + ((bits >> vec4u(16)) & vec4u(1))) >> vec4u(16);
  return select(rounded, vec4u(0x7fc0), (bits & vec4u(0x7fffffff)) > vec4u(0x7f800000));
}

fn narrow_four(values: vec4f, format: u32) -> vec2u {
  let bits = select(bf16_bits(values), f16_bits(values), format == FORMAT_F16);
  return bits.xz | (bits.yw << vec2u(16));
}

fn narrow(values: Chunk, format: u32) -> RawChunk {
  if format == FORMAT_F32 { return RawChunk(bitcast<vec4u>(values[0]), bitcast<vec4u>(values[1])); }
  return RawChunk(vec4u(narrow_four(values[0], format), narrow_four(values[1], format)), vec4u());
}
