// Loads and stores for any strides, through the header's functions for whole elements of a binding.
//
// An address counts bytes from the start of its binding. Sums wrap around at 32 bits, and come out
// right for every element that the binding holds.
#include "prelude.wgsl"
#include "formats.wgsl"

// See wgsl/bindings.hpp. The header has a constant one for each named tensor, which leaves one
// path.
struct TensorRef {
  binding: u32,
  format: u32,
  is_vectorized: bool,
}

// For a tensor that is picked while the kernel runs.
fn tensor_ref_of(tensor: TensorView) -> TensorRef {
  return TensorRef(tensor.address.y, tensor.format, tensor.vectorized != 0);
}

fn is_given(bound: TensorRef) -> bool { return bound.format != FORMAT_NONE; }

fn row_address(tensor: TensorView, sequence: u32, head: u32, token: u32) -> u32 {
  return tensor.address.x + sequence * tensor.sequence_stride.x + head * tensor.head_stride.x +
         token * tensor.token_stride.x;
}

fn element_address(tensor: TensorView, sequence: u32, head: u32, token: u32, channel: u32) -> u32 {
  return row_address(tensor, sequence, head, token) + channel * tensor.channel_stride.x;
}

fn load_u32(bound: TensorRef, address: u32) -> u32 { return load_word(bound.binding, address / 4); }
fn store_u32(bound: TensorRef, address: u32, bits: u32) {
  store_word(bound.binding, address / 4, bits);
}

// The element is in the low bits of the result.
fn load_bits(bound: TensorRef, address: u32) -> u32 {
  return load_u32(bound, address) >> (address % 4 * 8);
}

fn load_float(bound: TensorRef, address: u32) -> f32 {
  return widen_element(load_bits(bound, address), bound.format);
}

// The rest of the word may be another thread's.
fn store_bits(bound: TensorRef, address: u32, bits: u32, mask: u32) {
  let shift = address % 4 * 8;
  change_word(bound.binding, address / 4, mask << shift, (bits & mask) << shift);
}

// Where a row's channels lie.
struct StoredRow {
  bound: TensorRef,
  address: u32,
  channels: u32,
  channel_stride: u32,
}

fn stored_row(bound: TensorRef, tensor: TensorView, address: u32, channels: u32) -> StoredRow {
  return StoredRow(bound, address, channels, tensor.channel_stride.x);
}

fn gather_chunk(row: StoredRow, chunk: u32) -> RawChunk {
  var bits: array<vec4u, 2>;
  UNROLLED(i, 8) {
    let channel = chunk * 8 + i;
    let address = row.address + min(channel, row.channels - 1) * row.channel_stride;
    bits[i / 4][i % 4] = select(0u, load_bits(row.bound, address), channel < row.channels);
  }
  if row.bound.format == FORMAT_F32 { return RawChunk(bits[0], bits[1]); }
  let even = vec4u(bits[0].xz, bits[1].xz);
  let odd = vec4u(bits[0].yw, bits[1].yw);
  if row.bound.format != FORMAT_I8 {
    return RawChunk((even & vec4u(0xffff)) | (odd << vec4u(16)), vec4u());
  }
  let pairs = (even & vec4u(0xff)) | ((odd & vec4u(0xff)) << vec4u(8));
  return RawChunk(vec4u(pairs.xz | (pairs.yw << vec2u(16)), 0, 0), vec4u());
}

// The chunk exists at least in part; missing channels are zero.
fn fetch_chunk(row: StoredRow, chunk: u32) -> RawChunk {
  let binding = row.bound.binding;
  if !row.bound.is_vectorized { return gather_chunk(row, chunk); }
  if row.bound.format == FORMAT_I8 {
    return RawChunk(vec4u(load_pair(binding, row.address / 8 + chunk), 0, 0), vec4u());
  }
  let start = row.address / 16;
  if row.bound.format != FORMAT_F32 {
    return RawChunk(load_vector(binding, start + chunk), vec4u());
  }
  return RawChunk(load_vector(binding, start + 2 * chunk),
                  load_vector(binding, start + 2 * chunk + 1));
}

fn is_past_row(row: StoredRow, padded_chunks: u32, chunk: u32) -> bool {
  return padded_chunks * 8 >= row.channels + 8 && chunk * 8 >= row.channels;
}

// The same for rows that a kernel pads to `padded_chunks`: chunks past the end are zero.
fn fetch_padded_chunk(row: StoredRow, padded_chunks: u32, chunk: u32) -> RawChunk {
  if !is_past_row(row, padded_chunks, chunk) { return fetch_chunk(row, chunk); }
  return RawChunk();
}

fn load_chunk(row: StoredRow, chunk: u32) -> Chunk {
  return widen(fetch_chunk(row, chunk), row.bound.format);
}

fn store_chunk(row: StoredRow, chunk: u32, values: Chunk) {
  var raw = narrow(values, row.bound.format);
  let is_f32 = row.bound.format == FORMAT_F32;
  if row.bound.is_vectorized {
    let index = row.address / 16 + select(chunk, 2 * chunk, is_f32);
    store_vector(row.bound.binding, index, raw.first);
    if is_f32 { store_vector(row.bound.binding, index + 1, raw.second); }
    return;
  }
  // The chunk is shifted down as it goes: an index that varies would move it out of registers.
  for (var channel = chunk * 8; channel < min(chunk * 8 + 8, row.channels); channel++) {
    let address = row.address + channel * row.channel_stride;
    if is_f32 {
      store_u32(row.bound, address, raw.first.x);
      raw = RawChunk(vec4u(raw.first.yzw, raw.second.x), raw.second.yzwx);
    } else {
      store_bits(row.bound, address, raw.first.x, 0xffffu);
      raw.first = (raw.first >> vec4u(16)) | (raw.first.yzwx << vec4u(16));
    }
  }
}
