// The elements of a dense mask. `call` is the kernel's parameter block.
#include "memory.wgsl"

const IS_MASKED = MASK_FORMAT != FORMAT_NONE;

// The element is in the low bits of the result.
fn load_mask(mask_row: u32, key: u32) -> u32 {
  return load_bits(MASK, mask_row + key * call.mask.channel_stride.x);
}

// The lowest finite value hides a key, and so does -inf, whose bits are the next.
fn hides(mask_bits: u32) -> bool {
  if MASK_FORMAT == FORMAT_BOOL { return (mask_bits & 0xffu) == 0; }
  let spared = u32((call.options.flags & ADDS_LOWEST_MASK_VALUE) != 0);
  if MASK_FORMAT == FORMAT_F32 { return mask_bits - (0xff7fffffu + spared) < 2 - spared; }
  let lowest = select(0xff7fu, 0xfbffu, MASK_FORMAT == FORMAT_F16);
  return (mask_bits & 0xffffu) - (lowest + spared) < 2 - spared;
}

fn changes_score(mask_bits: u32) -> bool {
  if MASK_FORMAT == FORMAT_BOOL { return hides(mask_bits); }
  return (mask_bits & select(0x7fffu, 0x7fffffffu, MASK_FORMAT == FORMAT_F32)) != 0;
}

// Eight elements of a row of `keys`. The chunk exists at least in part.
fn fetch_mask_chunk(mask_row: u32, keys: u32, chunk: u32) -> RawChunk {
  let format = select(MASK_FORMAT, FORMAT_I8, MASK_FORMAT == FORMAT_BOOL);
  let bound = TensorRef(MASK.binding, format, call.mask.vectorized != 0);
  return fetch_chunk(stored_row(bound, call.mask, mask_row, keys), chunk);
}

// A bit for each key of a chunk.
struct ChunkBits {
  shown: u32,
  changed: u32,
}

fn classify(raw: RawChunk) -> ChunkBits {
  var found = ChunkBits();
  UNROLLED(i, 8) {
    var bits = raw.first[i / 2] >> (i % 2 * 16);
    if MASK_FORMAT == FORMAT_BOOL { bits = raw.first[i / 4] >> (i % 4 * 8); }
    if MASK_FORMAT == FORMAT_F32 { bits = select(raw.first, raw.second, i >= 4)[i % 4]; }
    found.shown |= u32(!hides(bits)) << i;
    found.changed |= u32(changes_score(bits)) << i;
  }
  return found;
}

// A bit for each of the `count` numbers from `first` on that is from `begin` up to `end`.
fn bits_between(begin: u32, end: u32, first: u32, count: u32) -> u32 {
  let bounds = clamp(vec2u(begin, end), vec2u(first), vec2u(first + count)) - first;
  return (1u << bounds.y) - (1u << bounds.x);
}
