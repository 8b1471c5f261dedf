// Reads the formats of a cache.
//
// A fetch does no arithmetic on what it loads, as that would wait for the load. So a RawChunk has:
//           first.xyz                   first.w             second
//   int8    quants                                           scale
//   fp8     quants
//   blocks  the words around the quants  see BLOCK_IS_SKEWED  scale, minimum, fifth bits in halves
#include "format_traits.glsl"

layout(buffer_reference, buffer_reference_align = 4) FETCHED buffer InputWords { uint at[]; };

// Added to a chunk's place in its block, if its quants start in the middle of a word.
const uint BLOCK_IS_SKEWED = 4;

struct ChunkPair {
  RawChunk chunks[2];
};

uvec4 fetch_block_header(Address row, uint format, uint block) {
  Address start = advance(row, block, uvec2(block_bytes(format), 0));
  uvec4 header = uvec4(load_half(start), 0, 0, 0);
  if (has_minimum(format)) header.y = load_half(advance(start, 1, uvec2(2, 0)));
  if (quant_bits(format) == 5) {
    UNROLLED(i, 2)
      header[2 + i] = load_half(advance(start, fifth_bits_at(format) / 2 + i, uvec2(2, 0)));
  }
  return header;
}

RawChunk fetch_block_chunk(Address row, RowFormat form, uint chunk) {
  uint format = form.format, place = chunk % (has_nibbles(format) ? 2 : 4);
  uint start = chunk / 4 * block_bytes(format) + quants_at(format);
  uint skew = (form.vectorized ? start : start + byte_in_word(row)) / 2 % 2;
  InputWords words = InputWords(advance(row, start - 2 * skew + 8 * place, uvec2(1, 0)));
  // The word after the quants may lie outside the tensor.
  return RawChunk(
      uvec4(words.at[0], words.at[1], words.at[1 + skew], chunk % 4 | skew * BLOCK_IS_SKEWED),
      fetch_block_header(row, format, chunk / 4));
}

// Like fetch_padded_chunk. int8's scale is the caller's to add.
RawChunk fetch_cached_chunk(Address row, RowFormat form, uint padded_channels, uint first_chunk,
                            uint step) {
  if (form.format == FORMAT_F8_E4M3) form.format = FORMAT_I8;
  if (!has_blocks(form.format))
    return fetch_padded_chunk(row, form, padded_channels, first_chunk, step);
  if (is_past_row(form, padded_channels, first_chunk + step)) return RawChunk(uvec4(0), uvec4(0));
  return fetch_block_chunk(row, form, first_chunk + step);
}

// Chunks 2n and 2n + 1 of a row of int8 or fp8, for n = first_pair + step.
ChunkPair fetch_cached_pair(Address row, RowFormat form, uint padded_channels, uint first_pair,
                            uint step) {
  uvec4 quants = uvec4(0);
  if (!is_past_row(form, padded_channels, 2 * (first_pair + step)))
    quants = InputVectors(advance(row, first_pair, uvec2(16, 0))).at[step];
  return ChunkPair(RawChunk[](RawChunk(uvec4(quants.xy, 0, 0), uvec4(0)),
                              RawChunk(uvec4(quants.zw, 0, 0), uvec4(0))));
}

// What a quant stands for, as a byte. `format` is K's or V's.
uint level_of(uint quant, uint format) {
  uvec4 levels = format == K_FORMAT ? uvec4(K_LEVELS_0, K_LEVELS_1, K_LEVELS_2, K_LEVELS_3)
                                    : uvec4(V_LEVELS_0, V_LEVELS_1, V_LEVELS_2, V_LEVELS_3);
  return levels[quant / 4] >> quant % 4 * 8 & 0xffu;
}

// The same for eight quants at once, by halving the table on each of their bits. `left` has the low
// nibbles of the levels that are still possible, and their high ones.
uvec2 levels_of(uvec2 quants, uint format) {
  const uint LOW_BITS = 0x11111111u;
  uint nibbles = quants.x | quants.y << 4;
  uvec2 left[8];
  UNROLLED(i, 8) {
    uvec2 even = uvec2(level_of(2 * i, format)) >> uvec2(0, 4) & 15u;
    uvec2 odd = uvec2(level_of(2 * i + 1, format)) >> uvec2(0, 4) & 15u;
    left[i] = even * LOW_BITS + (nibbles & LOW_BITS) * (odd - even);
  }
  UNROLLED(round, 3) {
    uint is_set = (nibbles >> round + 1 & LOW_BITS) * 15u;
    UNROLLED(i, 4) left[i] = left[2 * i] & ~is_set | left[2 * i + 1] & is_set;
  }
  return left[0].xx >> uvec2(0, 4) & 0x0f0f0f0fu | left[0].yy << uvec2(4, 0) & 0xf0f0f0f0u;
}

// Each word has four quants in the low halves of its bytes, and their fifth bits in its lowest
// four.
uvec2 quants_of_nibbles(uvec2 nibbles, uvec2 fifth_bits, uint format) {
  uvec2 quants = nibbles & 0x0f0f0f0fu;
  if (quant_bits(format) == 4) return quants;
  return quants | (fifth_bits & 15u) * 0x02040810u & 0x10101010u;  // The product deals them out.
}

// A byte for each channel. Those of a format with no zero point and no minimum are signed.
uvec2 quants_of(RawChunk raw, uint format) {
#ifdef STAGES_BLOCKS  // staged_blocks.glsl has done the rest.
  return raw.first.xy;
#else
  if (!has_blocks(format)) return raw.first.xy;
  uvec2 bytes =
      (raw.first.w & BLOCK_IS_SKEWED) != 0 ? raw.first.xy >> 16 | raw.first.yz << 16 : raw.first.xy;
  if (!has_nibbles(format)) return bytes;
  uint place = raw.first.w % 4, fifth_bits = place < 2 ? raw.second.z : raw.second.w;
  uvec2 quants = quants_of_nibbles(bytes >> place / 2 * 4,
                                   uvec2(fifth_bits) >> place % 2 * 8 + uvec2(0, 4), format);
  return has_levels(format) ? levels_of(quants, format) : quants;
#endif
}

bool has_signed_quants(uint format) { return zero_point(format) == 0 && !has_minimum(format); }

// The fp8 numbers in bytes 1 and 3, as f16s that are 256 times too small. Only NaN has all seven
// bits set, and then the sum carries into f16's fifth bit of exponent.
uint e4m3_as_halves(uint bytes) {
  uint magnitudes = bytes >> 1 & 0x3f803f80u;
  return bytes & 0x80008000u | magnitudes | magnitudes + 0x00800080u & 0x40004000u;
}

// What the values of a KV head, as they are read here, have yet to be multiplied by.
float head_scale(uint format, TensorView scales, uint kv_head) {
  if (format != FORMAT_F8_E4M3) return 1;
  return 256 * (scales.format == FORMAT_NONE
                    ? 1
                    : load_float(head_address(scales, 0, kv_head), FORMAT_F32));
}

vec4 widen_four_quants(uint quants, uint format) {
  if (format == FORMAT_F8_E4M3)
    return vec4(widen_halves(e4m3_as_halves(quants << 8)), widen_halves(e4m3_as_halves(quants)))
        .xzyw;
  return vec4((ivec4(uvec4(quants) << uvec4(24, 16, 8, 0)) >> 24) - int(zero_point(format)));
}

// Without their scale and minimum.
Chunk widen_quants(RawChunk raw, uint format) {
  uvec2 quants = quants_of(raw, format);
  return Chunk(widen_four_quants(quants.x, format), widen_four_quants(quants.y, format));
}

Chunk widen_cached(RawChunk raw, uint format) {
  if (!is_quantized(format)) return widen(raw, format);
  Chunk values = widen_quants(raw, format);
  if (has_group_scales(format)) values *= widen_element(raw.second.x, FORMAT_F16);
  return has_minimum(format) ? values + widen_element(raw.second.y, FORMAT_F16) : values;
}
