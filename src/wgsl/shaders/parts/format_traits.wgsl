// What a format's number says of it; see core/formats.hpp.

fn has_blocks(format: u32) -> bool { return format >= FORMAT_QUANT_BITS_UNIT; }
fn has_group_scales(format: u32) -> bool { return format == FORMAT_I8 || has_blocks(format); }
fn is_quantized(format: u32) -> bool {
  return format == FORMAT_F8_E4M3 || has_group_scales(format);
}
fn has_minimum(format: u32) -> bool { return (format & FORMAT_HAS_MINIMUM) != 0; }
fn has_levels(format: u32) -> bool { return (format & FORMAT_HAS_LEVELS) != 0; }
fn quant_bits(format: u32) -> u32 { return format / FORMAT_QUANT_BITS_UNIT % 16; }
fn zero_point(format: u32) -> u32 { return format / FORMAT_ZERO_POINT_UNIT % 32; }
fn has_nibbles(format: u32) -> bool { return has_blocks(format) && quant_bits(format) < 8; }

// In bytes from the start of a block.
fn fifth_bits_at(format: u32) -> u32 { return select(2u, 4u, has_minimum(format)); }
fn quants_at(format: u32) -> u32 {
  return fifth_bits_at(format) + select(0u, 4u, quant_bits(format) == 5);
}
fn block_bytes(format: u32) -> u32 {
  return quants_at(format) + select(32u, 16u, has_nibbles(format));
}
