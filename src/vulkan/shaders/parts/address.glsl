// 64-bit addresses.

#ifdef FLAVOUR_PLAIN  // Many phones have no 64-bit integers.
#define Address uvec2

Address address_from(uvec2 words) { return words; }
uint byte_in_word(Address address) { return address.x & 3u; }
Address word_around(Address address) { return Address(address.x & ~3u, address.y); }

Address advance(Address address, uint index, uvec2 stride) {
  uint high, low, carry;
  umulExtended(index, stride.x, high, low);
  low = uaddCarry(address.x, low, carry);
  return Address(low, address.y + high + index * stride.y + carry);
}

#else
// Fewer instructions. Besides, with subgroups of 16 lavapipe crashes on joining two words that
// differ between lanes into an address, which a 64-bit mask would also make it do.
#define Address uint64_t

Address address_from(uvec2 words) { return packUint2x32(words); }
uint byte_in_word(Address address) { return uint(address) & 3u; }
Address word_around(Address address) { return address - byte_in_word(address); }

Address advance(Address address, uint index, uvec2 stride) {
  return address + Address(index) * packUint2x32(stride);
}
#endif
