// Stages tiles of K and V as matrix operands.
//
// Quants are exact in f16. V's are multiplied by their scale here. K's scales multiply the
// products instead, as the exponential would magnify a rounding of K; a slice then has one scale.
#include "matrix_query.wgsl"

const PADDED_VALUE_CHUNKS = CHANNEL_SLICES * VALUE_BLOCKS * BLOCK_CHUNKS;
const KEY_FETCHES = (TILE_KEYS * PADDED_HEAD_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const VALUE_FETCHES = (TILE_KEYS * PADDED_VALUE_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const SCALE_FETCHES = (TILE_KEYS * CHANNEL_SLICES + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;

var<workgroup> key_tile: array<vec4u, KEY_TILE_VECTORS>;
var<workgroup> value_tile: array<vec4u, VALUE_TILE_VECTORS>;
var<workgroup> key_scales: array<f32, 4 * SCALE_TILE_VECTORS>;  // [slice][key]

alias FetchedKeys = array<RawChunk, KEY_FETCHES>;
alias FetchedValues = array<RawChunk, VALUE_FETCHES>;
alias FetchedScales = array<u32, SCALE_FETCHES>;

fn fetch_keys(work: Work, tile: KeyTile) -> FetchedKeys {
  var fetched: FetchedKeys;
  UNROLLED(i, KEY_FETCHES) {
    let place = tile_chunk(i, TILE_KEYS, PADDED_HEAD_CHUNKS);
    fetched[i] = fetch_key_chunk(key_at(work, tile, place.row), PADDED_HEAD_CHUNKS, place.chunk);
  }
  return fetched;
}

fn fetch_values(work: Work, tile: KeyTile) -> FetchedValues {
  var fetched: FetchedValues;
  UNROLLED(i, VALUE_FETCHES) {
    let place = tile_chunk(i, TILE_KEYS, PADDED_VALUE_CHUNKS);
    fetched[i] = fetch_value_chunk(key_at(work, tile, place.row), PADDED_VALUE_CHUNKS, place.chunk);
  }
  return fetched;
}

fn fetch_key_scales(work: Work, tile: KeyTile) -> FetchedScales {
  var fetched: FetchedScales;
  if SCALES_PRODUCTS != 0 {
    UNROLLED(i, SCALE_FETCHES) {
      let place = tile_chunk(i, TILE_KEYS, CHANNEL_SLICES);
      fetched[i] = fetch_key_scale(key_at(work, tile, place.row), place.chunk * KEY_SCALE_CHANNELS);
    }
  }
  return fetched;
}

fn cached_operands(raw: RawChunk, format: u32) -> RawChunk {
  if is_quantized(format) { return as_operands(widen_cached(raw, format)); }
  return to_operands(raw, format);
}

fn key_operands(raw: RawChunk) -> RawChunk {
  if SCALES_PRODUCTS != 0 { return as_operands(widen_quants(raw, K_FORMAT)); }
  return cached_operands(raw, K_FORMAT);
}

fn stage_keys(fetched: ptr<function, FetchedKeys>) {
  UNROLLED(i, KEY_FETCHES) {
    let place = tile_chunk(i, TILE_KEYS, PADDED_HEAD_CHUNKS);
    let operands = key_operands((*fetched)[i]);
    let start = place.row * KEY_PITCH + place.chunk * CHUNK_VECTORS;
    if place.exists { key_tile[start] = operands.first; }
    if place.exists && CHUNK_VECTORS == 2 { key_tile[start + 1] = operands.second; }
  }
}

fn stage_values(fetched: ptr<function, FetchedValues>) {
  UNROLLED(i, VALUE_FETCHES) {
    let place = tile_chunk(i, TILE_KEYS, PADDED_VALUE_CHUNKS);
    let operands = cached_operands((*fetched)[i], V_FORMAT);
    let start = place.row * VALUE_PITCH + place.chunk * CHUNK_VECTORS;
    if place.exists { value_tile[start] = operands.first; }
    if place.exists && CHUNK_VECTORS == 2 { value_tile[start + 1] = operands.second; }
  }
}

fn stage_key_scales(fetched: ptr<function, FetchedScales>) {
  if SCALES_PRODUCTS == 0 { return; }
  UNROLLED(i, SCALE_FETCHES) {
    let place = tile_chunk(i, TILE_KEYS, CHANNEL_SLICES);
    if place.exists {
      key_scales[place.chunk * TILE_KEYS + place.row] = widen_scale((*fetched)[i]);
    }
  }
}

fn slice_products(slice: u32, chunk: u32) -> Chunk {
  var products = read_sums(slice, chunk);
  if SCALES_PRODUCTS != 0 {
    UNROLLED(i, 8) { products[i / 4][i % 4] *= key_scales[slice * TILE_KEYS + chunk * 8 + i]; }
  }
  return products;
}

fn key_matrix(channel_block: u32, key_block: u32) -> RightMatrix {
  let start = key_block * MATRIX_COLUMNS * KEY_PITCH + (own_slice() * HEAD_BLOCKS + channel_block) *
      BLOCK_VECTORS;
  return subgroupMatrixLoad<RightMatrix, col_major>(&key_tile, start, KEY_PITCH);
}

fn value_matrix(key_block: u32, channel_block: u32) -> RightMatrix {
  let start = key_block * MATRIX_COLUMNS * VALUE_PITCH +
      (own_slice() * VALUE_BLOCKS + channel_block) * BLOCK_VECTORS;
  return subgroupMatrixLoad<RightMatrix, row_major>(&value_tile, start, VALUE_PITCH);
}
