// The elements of a dense mask. `call` is the kernel's parameter block.

const bool IS_MASKED = MASK_FORMAT != FORMAT_NONE;

// The element is in the low bits of the result.
uint load_mask(Address mask_row, uint key) {
  Address element = advance(mask_row, key, call.mask.channel_stride);
  bool is_half = MASK_FORMAT == FORMAT_F16 || MASK_FORMAT == FORMAT_BF16;
  return is_half ? load_half(element) : load_bits(element);
}

// The lowest finite value hides a key, and so does -inf, whose bits are the next.
bool hides(uint mask_bits) {
  if (MASK_FORMAT == FORMAT_BOOL) return (mask_bits & 0xffu) == 0;
  uint spared = uint((call.options.flags & ADDS_LOWEST_MASK_VALUE) != 0);
  if (MASK_FORMAT == FORMAT_F32) return mask_bits - (0xff7fffffu + spared) < 2 - spared;
  uint lowest = MASK_FORMAT == FORMAT_F16 ? 0xfbffu : 0xff7fu;
  return (mask_bits & 0xffffu) - (lowest + spared) < 2 - spared;
}

bool changes_score(uint mask_bits) {
  if (MASK_FORMAT == FORMAT_BOOL) return hides(mask_bits);
  return (mask_bits & (MASK_FORMAT == FORMAT_F32 ? 0x7fffffffu : 0x7fffu)) != 0;
}

// Eight elements of a row of `keys`. The chunk exists at least in part.
RawChunk fetch_mask_chunk(Address mask_row, uint keys, uint chunk, bool is_vectorized) {
  uint format = MASK_FORMAT == FORMAT_BOOL ? FORMAT_I8 : MASK_FORMAT;
  return fetch_chunk(mask_row, RowFormat(format, is_vectorized, keys, call.mask.channel_stride),
                     chunk, 0);
}

// A bit for each key of a chunk.
struct ChunkBits {
  uint shown;
  uint changed;
};

ChunkBits classify(RawChunk raw) {
  ChunkBits found = ChunkBits(0, 0);
  UNROLLED(i, 8) {
    uint bits = raw.first[i / 2] >> (i % 2 * 16);
    if (MASK_FORMAT == FORMAT_BOOL) bits = raw.first[i / 4] >> (i % 4 * 8);
    if (MASK_FORMAT == FORMAT_F32) bits = i < 4 ? raw.first[i % 4] : raw.second[i % 4];
    found.shown |= hides(bits) ? 0 : 1u << i;
    found.changed |= changes_score(bits) ? 1u << i : 0;
  }
  return found;
}

// A bit for each of the `count` numbers from `first` on that is from `begin` up to `end`.
uint bits_between(uint begin, uint end, uint first, uint count) {
  ivec2 bounds = clamp(ivec2(begin, end) - int(first), 0, int(count));
  return (1u << bounds.y) - (1u << bounds.x);
}
