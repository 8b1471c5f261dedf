// Flash attention for many rows, on the matrix units.
//
// Grid: see work.glsl. A team of subgroups owns MATRIX_ROWS rows, and keeps their queries and
// outputs in matrices. The workgroup stages each tile of K and V in shared memory, and fetches one
// into registers while it multiplies the other.
// Precision: 16-bit operands; scores, softmax and sums in f32.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/matrix_attend.glsl"

const uint KEY_ROW_CHUNKS = PADDED_HEAD_DIM / 8;
const uint VALUE_ROW_CHUNKS = PADDED_VALUE_DIM / 8;
const uint KEY_FETCHES = (TILE_KEYS * KEY_ROW_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const uint VALUE_FETCHES =
    (TILE_KEYS * VALUE_ROW_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;

shared uvec4 key_tile[KEY_TILE_VECTORS];
shared uvec4 value_tile[VALUE_TILE_VECTORS];

LeftMatrix queries[HEAD_BLOCKS];
RawChunk fetched_keys[KEY_FETCHES];
RawChunk fetched_values[VALUE_FETCHES];

// The chunk of a tile that this thread moves in one of its fetches.
struct TileChunk {
  uint key;
  uint chunk;
  bool exists;
};

TileChunk tile_chunk(uint fetch, uint row_chunks) {
  uint thread = gl_LocalInvocationIndex, index = fetch * WORKGROUP_THREADS + thread;
  bool all_exist = (fetch + 1) * WORKGROUP_THREADS <= TILE_KEYS * row_chunks;
  bool exists = all_exist || index < TILE_KEYS * row_chunks;
  // Spelled out so that the compiler sees that such fetches differ by constants.
  if (WORKGROUP_THREADS % row_chunks == 0) {
    return TileChunk(fetch * (WORKGROUP_THREADS / row_chunks) + thread / row_chunks,
                     thread % row_chunks, exists);
  }
  return TileChunk(index / row_chunks, index % row_chunks, exists);
}

void fetch_keys(CacheHead head, KeyTile tile) {
  UNROLLED(fetch, KEY_FETCHES) {
    TileChunk place = tile_chunk(fetch, KEY_ROW_CHUNKS);
    fetched_keys[fetch] =
        fetch_key_chunk(head, readable_key(tile, place.key), PADDED_HEAD_DIM, place.chunk, 0);
  }
}

void fetch_values(CacheHead head, KeyTile tile) {
  UNROLLED(fetch, VALUE_FETCHES) {
    TileChunk place = tile_chunk(fetch, VALUE_ROW_CHUNKS);
    fetched_values[fetch] =
        fetch_value_chunk(head, readable_key(tile, place.key), PADDED_VALUE_DIM, place.chunk, 0);
  }
}

void stage_keys() {
  UNROLLED(fetch, KEY_FETCHES) {
    TileChunk place = tile_chunk(fetch, KEY_ROW_CHUNKS);
    uvec4 operands = to_operands(fetched_keys[fetch], CACHE_FORMAT);
    if (place.exists) key_tile[place.key * KEY_PITCH + place.chunk] = operands;
  }
}

void stage_values() {
  UNROLLED(fetch, VALUE_FETCHES) {
    TileChunk place = tile_chunk(fetch, VALUE_ROW_CHUNKS);
    uvec4 operands = to_operands(fetched_values[fetch], CACHE_FORMAT);
    if (place.exists) value_tile[place.key * VALUE_PITCH + place.chunk] = operands;
  }
}

float load_queries(Row row) {
  uvec4 chunks[HEAD_BLOCKS];
  float unit = load_query_chunks(row, chunks);
  UNROLLED(block, HEAD_BLOCKS) queries[block] = left_matrix_of(chunks[block]);
  return unit;
}

void multiply_keys() {
  uint slice_start = own_slice() * HEAD_BLOCKS * BLOCK_CHUNKS;
  UNROLLED(block, KEY_BLOCKS) products[block] = SumMatrix(0);
  UNROLLED(channel_block, HEAD_BLOCKS)
    UNROLLED(block, KEY_BLOCKS) {
      RightMatrix keys;
      coopMatLoad(keys, key_tile,
                  slice_start + block * MATRIX_COLUMNS * KEY_PITCH + channel_block * BLOCK_CHUNKS,
                  KEY_PITCH, COLUMN_MAJOR);
      products[block] = coopMatMulAdd(queries[channel_block], keys, products[block]);
    }
}

void accumulate_values() {
  uint slice_start = own_slice() * VALUE_BLOCKS * BLOCK_CHUNKS;
  UNROLLED(key_block, KEY_BLOCKS)
    UNROLLED(block, VALUE_BLOCKS) {
      RightMatrix values;
      coopMatLoad(values, value_tile,
                  slice_start + key_block * MATRIX_COLUMNS * VALUE_PITCH + block * BLOCK_CHUNKS,
                  VALUE_PITCH, ROW_MAJOR);
      weighted_values[block] = coopMatMulAdd(weights[key_block], values, weighted_values[block]);
    }
}

void store_rows(Work work, Row row) {
  publish_statistics();
  barrier();
  bool is_leader = own_slice() == 0 && owned_chunk() == 0;
  RowEnding ending = end_row(work, row, owned_statistics(gl_SubgroupID), is_leader);
  [[dont_unroll]] for (uint block = 0; block < VALUE_BLOCKS; ++block) {
    pop_weighted_values(private_block(), 1);
    uint chunk = (own_slice() * VALUE_BLOCKS + block) * BLOCK_CHUNKS + owned_chunk();
    store_values(ending, chunk, read_private_block() * exp2(-WEIGHT_HEADROOM));
  }
}

void main() {
  Work work = find_work();
  Row row = find_row(work, own_team() * MATRIX_ROWS + owned_row());
  CacheHead head = find_cache_head(work);
  KeyWalk walk = plan_walk(work);
  ScoreTerms terms = score_terms(row);

  if (is_valid(first_tile(walk))) fetch_keys(head, first_tile(walk));
  start_softmax(load_queries(row));

  [[dont_unroll]] for (KeyTile tile = first_tile(walk); is_valid(tile);
                       tile = next_tile(walk, tile)) {
    stage_keys();
    barrier();
    fetch_values(head, tile);
    multiply_keys();
    publish_products();
    stage_values();
    barrier();
    fetch_keys(head, next_tile(walk, tile));
    collect_scores();
    if (MODIFIES_SCORES != 0) modify_scores(terms, tile, 0);
    if (tile.on_boundary) hide_invisible_keys(work, row, tile, 0);
    update_softmax();
    accumulate_values();
  }
  store_rows(work, row);
}
