// The elements of a dense mask. `call` is the kernel's parameter block.

const bool IS_MASKED = MASK_FORMAT != FORMAT_NONE;

// The element is in the low bits of the result.
uint load_mask(Address mask_row, uint key) {
  Address element = advance(mask_row, key, call.mask.channel_stride);
  bool is_half = MASK_FORMAT == FORMAT_F16 || MASK_FORMAT == FORMAT_BF16;
  return is_half ? load_half(element) : load_bits(element);
}

// The lowest finite value hides a key unless the call adds it, and so does -inf, whose bits are the
// next.
uint hiding_values() { return (call.options.flags & ADDS_LOWEST_MASK_VALUE) != 0 ? 1 : 2; }

uint first_hiding_bits() {
  const uint INFINITY_BITS = MASK_FORMAT == FORMAT_F32   ? 0xff800000u
                             : MASK_FORMAT == FORMAT_F16 ? 0xfc00u
                                                         : 0xff80u;
  return INFINITY_BITS + 1 - hiding_values();
}

bool hides(uint mask_bits) {
  if (MASK_FORMAT == FORMAT_BOOL) return (mask_bits & 0xffu) == 0;
  uint element = MASK_FORMAT == FORMAT_F32 ? mask_bits : mask_bits & 0xffffu;
  return element - first_hiding_bits() < hiding_values();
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

// A bit for each of the `count` numbers from `first` on that is from `begin` up to `end`.
uint bits_between(uint begin, uint end, uint first, uint count) {
  ivec2 bounds = clamp(ivec2(begin, end) - int(first), 0, int(count));
  return (1u << bounds.y) - (1u << bounds.x);
}
