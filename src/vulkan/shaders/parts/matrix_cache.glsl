// Turns cached chunks into matrix operands.
//
// Quants are exact as operands. V's get their scale and minimum here. K's scales multiply the
// products instead, as the exponential would magnify a rounding of K, unless the call allows one.

// The cheapest conversion of quants swaps the middle two of every four channels. So the queries are
// swapped like K, and the output is swapped back from V's order.
Chunk in_order_of(uint format, Chunk values) {
  return is_quantized(format) ? Chunk(values[0].xzyw, values[1].xzyw) : values;
}

uvec4 in_order_of(uint format, uvec4 operands) {
  if (!is_quantized(format)) return operands;
  uvec2 even = (operands.xz & 0xffffu) | (operands.yw << 16);
  uvec2 odd = (operands.xz >> 16) | (operands.yw & 0xffff0000u);
  return uvec4(even.x, odd.x, even.y, odd.y);
}

#ifdef FLAVOUR_BF16
uvec4 quant_operands(RawChunk raw, uint format, bool is_scaled) {
  Chunk values = is_scaled ? widen_cached(raw, format) : widen_quants(raw, format);
  return narrow(in_order_of(format, values), FORMAT_BF16).first;
}
#else
// NVIDIA's GPUs mask a word and flip its bits in one instruction if a register has those bits.
// Only decode has registers to spare for that.
uint in_register(uint bits) {
#ifdef STAGES_BLOCKS
  bits += call.origin.zero * gl_SubgroupInvocationID;
#endif
  return bits;
}

// Under the exponent of a power of two, a quant reads as that much more than itself.
f16vec2 pair_under(uint exponent_bits, uint power, uint quants, uint format) {
  uint sign_bit = has_signed_quants(format) ? 0x80 : 0;
  precise f16vec2 pair =
      unpackFloat2x16(quants ^ in_register((exponent_bits | sign_bit) * 0x10001u)) -
      f16vec2(float(power + sign_bit + zero_point(format)));
  return pair;
}

// Channels `first` and `first + 2` of one half of a chunk.
f16vec2 quant_pair(RawChunk raw, uvec2 bytes, uint half_index, uint first, uint format) {
#ifdef STAGES_BLOCKS
  if (quant_bits(format) == 4 && !has_levels(format)) {
    uint nibbles = raw.first.z >> 8 * first;
    return half_index == 0 ? pair_under(0x6400, 1024, nibbles & 0x000f000fu, format)
                           : pair_under(0x5400, 64, nibbles & 0x00f000f0u, format);
  }
#endif
  uint quants = bytes[half_index];
  if (format == FORMAT_F8_E4M3) return unpackFloat2x16(e4m3_as_halves(quants << 8 - 8 * first));
  return pair_under(0x6400, 1024, quants >> 8 * first & 0x00ff00ffu, format);
}

uvec4 quant_operands(RawChunk raw, uint format, bool is_scaled) {
  f16vec2 scale = unpackFloat2x16(raw.second.x).xx, minimum = unpackFloat2x16(raw.second.y).xx;
  uvec2 bytes = quants_of(raw, format);
  uvec4 operands;
  UNROLLED(i, 4) {
    f16vec2 pair = quant_pair(raw, bytes, i / 2, i % 2, format);
    if (is_scaled && has_group_scales(format))
      pair = has_minimum(format) ? fma(pair, scale, minimum) : pair * scale;
    operands[i] = packFloat2x16(pair);
  }
  return operands;
}
#endif

uvec4 key_operands(RawChunk raw) {
  return is_quantized(K_FORMAT) ? quant_operands(raw, K_FORMAT, SCALES_PRODUCTS == 0)
                                : to_operands(raw, K_FORMAT);
}

uvec4 value_operands(RawChunk raw) {
  return is_quantized(V_FORMAT) ? quant_operands(raw, V_FORMAT, true) : to_operands(raw, V_FORMAT);
}
