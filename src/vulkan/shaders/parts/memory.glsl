// Loads and stores through 64-bit addresses, for any strides. Nothing here checks a bound.
#include "address.glsl"
#include "formats.glsl"

layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint bits; };
layout(buffer_reference, buffer_reference_align = 16) buffer Vectors { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Quants { uvec2 at[]; };

// No pass writes its inputs, and saying so opens the faster caches. It also lets a compiler put a
// load off past a barrier, which a kernel that fetches ahead can forbid with PINS_FETCHES.
#ifdef PINS_FETCHES
#define FETCHED
#else
#define FETCHED restrict readonly
#endif
layout(buffer_reference, buffer_reference_align = 4) restrict readonly buffer InputWord {
  uint bits;
};
layout(buffer_reference, buffer_reference_align = 16) FETCHED buffer InputVectors { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 8) FETCHED buffer InputQuants { uvec2 at[]; };

Address head_address(TensorView tensor, uint sequence, uint head) {
  return advance(advance(address_from(tensor.address), sequence, tensor.sequence_stride), head,
                 tensor.head_stride);
}

Address row_address(TensorView tensor, uint sequence, uint head, uint token) {
  return advance(head_address(tensor, sequence, head), token, tensor.token_stride);
}

// The element is in the low bits of the result. Small elements go through the word around them, so
// that no 8- or 16-bit storage is needed.
uint load_bits(Address address) {
  return InputWord(word_around(address)).bits >> (byte_in_word(address) * 8);
}

float load_float(Address address, uint format) { return widen_element(load_bits(address), format); }

#ifdef HAS_SUBGROUPS
// Any work on the bits would wait for the load, so nothing could be fetched ahead. On NVIDIA even
// filling the high half with zeros is such work, and filling it with the sign is not.
layout(buffer_reference, buffer_reference_align = 2) FETCHED buffer InputHalf { int16_t bits; };
uint load_half(Address address) { return uint(int(InputHalf(address).bits)); }
#else
uint load_half(Address address) { return load_bits(address); }
#endif

// The rest of the word may be another thread's.
void store_bits(Address address, uint bits, uint mask) {
  uint shift = byte_in_word(address) * 8;
  atomicAnd(Word(word_around(address)).bits, ~(mask << shift));
  atomicOr(Word(word_around(address)).bits, (bits & mask) << shift);
}

// How the channels of a row lie. A kernel that knows a member as a constant gets a straight path.
struct RowFormat {
  uint format;
  bool vectorized;
  uint channels;
  uvec2 channel_stride;
};

RowFormat row_format(TensorView tensor, uint channels) {
  return RowFormat(tensor.format, tensor.vectorized != 0, channels, tensor.channel_stride);
}

// Reads chunk `first_chunk + step`, which exists at least in part; missing channels are zero. A
// constant `step` becomes the load's immediate offset.
RawChunk fetch_chunk(Address row, RowFormat form, uint first_chunk, uint step) {
  RawChunk raw = RawChunk(uvec4(0), uvec4(0));
  bool is_f32 = form.format == FORMAT_F32;
  if (form.vectorized && form.format == FORMAT_I8) {
    raw.first.xy = InputQuants(advance(row, first_chunk, uvec2(8, 0))).at[step];
    return raw;
  }
  if (form.vectorized) {
    InputVectors vectors = InputVectors(advance(row, first_chunk, uvec2(is_f32 ? 32 : 16, 0)));
    raw.first = vectors.at[is_f32 ? 2 * step : step];
    if (is_f32) raw.second = vectors.at[2 * step + 1];
    return raw;
  }
  uint bits[8];
  UNROLLED(i, 8) {
    uint channel = (first_chunk + step) * 8 + i;
    bits[i] = load_bits(advance(row, min(channel, form.channels - 1), form.channel_stride));
    if (channel >= form.channels) bits[i] = 0;
  }
  if (form.format == FORMAT_I8) {
    UNROLLED(i, 8) raw.first[i / 4] |= (bits[i] & 0xffu) << (i % 4 * 8);
    return raw;
  }
  UNROLLED(i, 4) {
    raw.first[i] = is_f32 ? bits[i] : (bits[2 * i] & 0xffffu) | (bits[2 * i + 1] << 16);
    raw.second[i] = bits[4 + i];
  }
  return raw;
}

bool is_past_row(RowFormat form, uint padded_channels, uint chunk) {
  return padded_channels >= form.channels + 8 && chunk * 8 >= form.channels;
}

// The same for rows that a kernel pads to `padded_channels`: chunks past the end are zero.
RawChunk fetch_padded_chunk(Address row, RowFormat form, uint padded_channels, uint first_chunk,
                            uint step) {
  if (!is_past_row(form, padded_channels, first_chunk + step))
    return fetch_chunk(row, form, first_chunk, step);
  return RawChunk(uvec4(0), uvec4(0));
}

Chunk load_chunk(Address row, RowFormat form, uint chunk) {
  return widen(fetch_chunk(row, form, chunk, 0), form.format);
}

void store_chunk(Address row, RowFormat form, uint chunk, Chunk values) {
  RawChunk raw = narrow(values, form.format);
  bool is_f32 = form.format == FORMAT_F32;
  if (form.vectorized) {
    Vectors(row).at[is_f32 ? 2 * chunk : chunk] = raw.first;
    if (is_f32) Vectors(row).at[2 * chunk + 1] = raw.second;
    return;
  }
  // The chunk is shifted down as it goes: an index that varies would move it out of registers.
  uint end = min(chunk * 8 + 8, form.channels);
  [[dont_unroll]] for (uint channel = chunk * 8; channel < end; ++channel) {
    Address address = advance(row, channel, form.channel_stride);
    if (is_f32) {
      Word(address).bits = raw.first.x;
      raw = RawChunk(uvec4(raw.first.yzw, raw.second.x), raw.second.yzwx);
    } else {
      store_bits(address, raw.first.x, 0xffffu);
      raw.first = (raw.first >> 16) | (raw.first.yzwx << 16);
    }
  }
}
