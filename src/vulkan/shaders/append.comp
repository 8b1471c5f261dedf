// RMS norm, rotary, conversion and the write, for the new rows of q, k and v.
//
// Grid: x is a run of rows, first through q, then k, then v; z is the batch entry, unless packed. A
// thread has one chunk of one row, and meets the row's other chunks in shared memory.
// Precision: f32. A row with neither norm nor rotary meets no arithmetic before its conversion.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { AppendParameters call; };

#include "parts/untrusted.glsl"

#include "parts/new_row.glsl"
#include "parts/norm_rotary.glsl"

// Vulkan's division may be 2.5 units off, which could tip a rounding. This mends it.
vec4 divided(vec4 dividends, float divisor) {
  precise vec4 quotients = dividends / divisor;
  return quotients + fma(-quotients, vec4(divisor), dividends) / divisor;
}

// In exact steps, because roundEven sends ties away from zero on lavapipe at some vector widths.
ivec4 nearest_ties_to_even(vec4 values) {
  ivec4 below = ivec4(abs(values));
  vec4 fractions = abs(values) - vec4(below);
  ivec4 raised =
      mix(ivec4(greaterThan(fractions, vec4(0.5))), below & 1, equal(fractions, vec4(0.5)));
  return ivec4(sign(values)) * (below + raised);
}

uint four_codes(vec4 values, float scale) {
  if (scale == 0) return 0;
  ivec4 codes = nearest_ties_to_even(clamp(divided(values, scale), -127, 127));
  uvec4 bytes = (uvec4(codes) & 0xffu) << uvec4(0, 8, 16, 24);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}

void store_codes(Address destination, RowFormat form, uvec2 codes) {
  if (form.vectorized) {
    Codes(destination).at[own_chunk] = codes;
    return;
  }
  for (uint channel = 8 * own_chunk; channel < min(8 * own_chunk + 8, form.channels); ++channel) {
    store_bits(advance(destination, channel, form.channel_stride), codes.x, 0xffu);
    codes = (codes >> 8) | (codes.yx << 24);
  }
}

Address cached_row(TensorView cached, NewRow row) {
  return slot_address(cached, cache_head_address(cached, row.entry, row.head), row.slot);
}

// A group with a value that is not finite gets codes of zero, and NaN as its scale.
void quantize_and_store(Chunk values, RowStream stream, NewRow row) {
  const float LARGEST = 65024;  // 127 times a scale, and still an f16.
  const float NOT_FINITE = 2 * LARGEST;
  const uint GROUP_CHUNKS = SCALE_GROUP / 8;
  float own_largest = 0;
  UNROLLED(i, 8) {
    float value = values[i / 4][i % 4];
    own_largest = max(own_largest, is_finite(value) ? min(abs(value), LARGEST) : NOT_FINITE);
  }
  UNROLLED(part, 2) values[part] = clamp(values[part], -LARGEST, LARGEST);
  uint group = own_chunk / GROUP_CHUNKS, first_chunk = group * GROUP_CHUNKS;
  float largest =
      reduce(own_largest, first_chunk, min(GROUP_CHUNKS, row_chunks - first_chunk), true);
  if (!row.is_real) return;
  uint scale_bits = largest == NOT_FINITE ? 0x7e00u : f16_bits(divided(vec4(largest), 127)).x;
  float scale = largest == NOT_FINITE ? 0 : widen_element(scale_bits, FORMAT_F16);
  store_codes(cached_row(stream.destination, row), row_format(stream.destination, stream.channels),
              uvec2(four_codes(values[0], scale), four_codes(values[1], scale)));
  if (own_chunk == first_chunk) {
    store_bits(advance(cached_row(stream.scales, row), group, stream.scales.channel_stride),
               scale_bits, 0xffffu);
  }
}

void main() {
  uvec3 position = grid_position();
  uint kind = position.x >= call.streams[V_STREAM].first_workgroup   ? V_STREAM
              : position.x >= call.streams[K_STREAM].first_workgroup ? K_STREAM
                                                                     : Q_STREAM;
  RowStream stream = call.streams[kind];
  uint rows, row_in_run = take_place_in_row(stream.channels, rows);
  NewRow row = find_new_row(position.z, (position.x - stream.first_workgroup) * rows + row_in_run,
                            stream.heads, row_in_run < rows);

  Chunk values = ZERO_CHUNK;
  if (row.is_real) {
    values = load_chunk(row_address(stream.source, row.entry, row.head, row.token),
                        row_format(stream.source, stream.channels), own_chunk);
  }
  values = transformed(values, stream, row.is_real, row.table_row);

  RowFormat form = row_format(stream.destination, stream.channels);
  if (form.format == FORMAT_I8) {
    quantize_and_store(values, stream, row);
  } else if (row.is_real || (kind == Q_STREAM && row.is_padding)) {
    Address destination = kind == Q_STREAM
                              ? row_address(stream.destination, row.entry, row.head, row.token)
                              : cached_row(stream.destination, row);
    store_chunk(destination, form, own_chunk, row.is_real ? values : ZERO_CHUNK);
  }
}
