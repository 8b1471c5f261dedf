// Turns cached chunks into matrix operands.
//
// int8 codes are exact as operands. V's are multiplied by their scale here. K's scales multiply the
// products instead, as the exponential would magnify a rounding of K.

// The cheapest conversion of codes swaps the middle two of every four channels. So the queries are
// swapped alike, and the output is swapped back.
Chunk in_cached_order(Chunk values) {
  return IS_INT8 ? Chunk(values[0].xzyw, values[1].xzyw) : values;
}

uvec4 in_cached_order(uvec4 operands) {
  if (!IS_INT8) return operands;
  uvec2 even = (operands.xz & 0xffffu) | (operands.yw << 16);
  uvec2 odd = (operands.xz >> 16) | (operands.yw & 0xffff0000u);
  return uvec4(even.x, odd.x, even.y, odd.y);
}

#ifdef FLAVOUR_BF16
uvec4 code_operands(RawChunk raw, bool is_scaled) {
  Chunk values = is_scaled ? widen_cached(raw) : widen_codes(raw.first.xy);
  return narrow(in_cached_order(values), FORMAT_BF16).first;
}
#else
uvec4 code_operands(RawChunk raw, bool is_scaled) {
  f16vec2 scale = unpackFloat2x16(raw.second.x).xx;
  uvec4 operands;
  UNROLLED(pair, 4) {
    // Under the exponent of 1024, a byte with its sign flipped reads as 1152 more than its code.
    uint bytes = (raw.first[pair / 2] >> (pair % 2 * 8)) & 0x00ff00ffu;
    precise f16vec2 codes = unpackFloat2x16(bytes ^ 0x64806480u) - f16vec2(1152);
    operands[pair] = packFloat2x16(is_scaled ? codes * scale : codes);
  }
  return operands;
}
#endif

uvec4 key_operands(RawChunk raw) {
  return IS_INT8 ? code_operands(raw, false) : to_operands(raw, CACHE_FORMAT);
}

uvec4 value_operands(RawChunk raw) {
  return IS_INT8 ? code_operands(raw, true) : to_operands(raw, CACHE_FORMAT);
}
