// What a format's number says of it; see core/formats.hpp.

bool has_blocks(uint format) { return format >= FORMAT_QUANT_BITS_UNIT; }
bool has_group_scales(uint format) { return format == FORMAT_I8 || has_blocks(format); }
bool is_quantized(uint format) { return format == FORMAT_F8_E4M3 || has_group_scales(format); }
bool has_minimum(uint format) { return (format & FORMAT_HAS_MINIMUM) != 0; }
bool has_levels(uint format) { return (format & FORMAT_HAS_LEVELS) != 0; }
uint quant_bits(uint format) { return format / FORMAT_QUANT_BITS_UNIT % 16; }
uint zero_point(uint format) { return format / FORMAT_ZERO_POINT_UNIT % 32; }
bool has_nibbles(uint format) { return has_blocks(format) && quant_bits(format) < 8; }

// In bytes from the start of a block.
uint fifth_bits_at(uint format) { return has_minimum(format) ? 4 : 2; }
uint quants_at(uint format) { return fifth_bits_at(format) + (quant_bits(format) == 5 ? 4 : 0); }
uint block_bytes(uint format) { return quants_at(format) + (has_nibbles(format) ? 16 : 32); }
