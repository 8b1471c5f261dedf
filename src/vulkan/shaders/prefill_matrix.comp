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

#include "parts/matrix_output.glsl"

const uint KEY_ROW_CHUNKS = PADDED_HEAD_DIM / 8;
const uint VALUE_ROW_CHUNKS = PADDED_VALUE_DIM / 8;
const uint KEY_FETCHES = (TILE_KEYS * KEY_ROW_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const uint VALUE_FETCHES =
    (TILE_KEYS * VALUE_ROW_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const uint KEY_SCALE_GROUPS = (HEAD_DIM + SCALE_GROUP - 1) / SCALE_GROUP;
const uint SCALE_FETCHES =
    (TILE_KEYS * KEY_SCALE_GROUPS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const uint PAGE_FETCHES = (TILE_KEYS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;

shared uvec4 key_tile[KEY_TILE_VECTORS];
shared uvec4 value_tile[VALUE_TILE_VECTORS];
shared float key_scale_tile[4 * SCALE_TILE_VECTORS];  // [group][key]

RawChunk fetched_keys[KEY_FETCHES];
RawChunk fetched_values[VALUE_FETCHES];
uint fetched_key_scales[SCALE_FETCHES];
uint looked_up_pages[PAGE_FETCHES];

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

// page_tile has the pages of this tile's keys, the next tile's, and those of any values that lag.
uint page_place(KeyTile tile, uint key_in_tile) {
  return tile.first_place / TILE_KEYS % (2 + LAGS_VALUES) * TILE_KEYS + key_in_tile;
}

void look_up_pages(CacheHead head, KeyTile tile) {
  UNROLLED(fetch, PAGE_FETCHES) {
    looked_up_pages[fetch] = look_up_page(head.entry, readable_key(tile, tile_chunk(fetch, 1).key));
  }
}

// Stages the pages of `tile`, and looks up those of the next. A barrier has to follow.
void stage_pages(CacheHead head, KeyTile tile) {
  if (!IS_PAGED) return;
  UNROLLED(fetch, PAGE_FETCHES) {
    TileChunk place = tile_chunk(fetch, 1);
    uint page = checked_page(looked_up_pages[fetch]);
    if (place.exists) page_tile[page_place(tile, place.key)] = page;
  }
  look_up_pages(head, next_tile(tile));
}

Slot slot_for(KeyTile tile, TileChunk place) {
  if (!IS_PAGED) return slot_of(readable_key(tile, place.key), 0);
  uint key_in_tile = place.exists ? place.key : 0;
  return slot_of(readable_key(tile, key_in_tile), page_tile[page_place(tile, key_in_tile)]);
}

void fetch_keys(CacheHead head, KeyTile tile) {
  UNROLLED(fetch, KEY_FETCHES) {
    TileChunk place = tile_chunk(fetch, KEY_ROW_CHUNKS);
    fetched_keys[fetch] =
        fetch_key_chunk(head, slot_for(tile, place), PADDED_HEAD_DIM, place.chunk, 0);
  }
  if (!IS_INT8) return;
  UNROLLED(fetch, SCALE_FETCHES) {
    TileChunk place = tile_chunk(fetch, KEY_SCALE_GROUPS);
    fetched_key_scales[fetch] =
        fetch_key_scale(head, slot_for(tile, place), place.chunk * SCALE_GROUP);
  }
}

void fetch_values(CacheHead head, KeyTile tile) {
  UNROLLED(fetch, VALUE_FETCHES) {
    TileChunk place = tile_chunk(fetch, VALUE_ROW_CHUNKS);
    fetched_values[fetch] =
        fetch_value_chunk(head, slot_for(tile, place), PADDED_VALUE_DIM, place.chunk, 0);
  }
}

void stage_keys() {
  UNROLLED(fetch, KEY_FETCHES) {
    TileChunk place = tile_chunk(fetch, KEY_ROW_CHUNKS);
    uvec4 operands = key_operands(fetched_keys[fetch]);
    if (place.exists) key_tile[place.key * KEY_PITCH + place.chunk] = operands;
  }
  if (!IS_INT8) return;
  UNROLLED(fetch, SCALE_FETCHES) {
    TileChunk place = tile_chunk(fetch, KEY_SCALE_GROUPS);
    float scale = widen_element(fetched_key_scales[fetch], FORMAT_F16);
    if (place.exists) key_scale_tile[place.chunk * TILE_KEYS + place.key] = scale;
  }
}

void stage_values() {
  UNROLLED(fetch, VALUE_FETCHES) {
    TileChunk place = tile_chunk(fetch, VALUE_ROW_CHUNKS);
    uvec4 operands = value_operands(fetched_values[fetch]);
    if (place.exists) value_tile[place.key * VALUE_PITCH + place.chunk] = operands;
  }
}

float load_queries(Row row) {
  uvec4 chunks[HEAD_BLOCKS];
  float unit = load_query_chunks(row, chunks);
  UNROLLED(block, HEAD_BLOCKS) queries[block] = left_matrix_of(chunks[block]);
  return unit;
}

RightMatrix key_matrix(uint channel_block, uint block) {
  uint slice_start = own_slice() * HEAD_BLOCKS * BLOCK_CHUNKS;
  RightMatrix keys;
  coopMatLoad(keys, key_tile,
              slice_start + block * MATRIX_COLUMNS * KEY_PITCH + channel_block * BLOCK_CHUNKS,
              KEY_PITCH, COLUMN_MAJOR);
  return keys;
}

float key_scale(uint step, uint block, uint column) {
  uint group = min(first_channel_of(step) / SCALE_GROUP, KEY_SCALE_GROUPS - 1);
  return key_scale_tile[group * TILE_KEYS + key_of(block, column)];
}

void add_values(uint key_block, uint block) {
  uint slice_start = own_slice() * VALUE_BLOCKS * BLOCK_CHUNKS;
  RightMatrix values;
  coopMatLoad(values, value_tile,
              slice_start + key_block * MATRIX_COLUMNS * VALUE_PITCH + block * BLOCK_CHUNKS,
              VALUE_PITCH, ROW_MAJOR);
  weighted_values[block] = coopMatMulAdd(weights[key_block], values, weighted_values[block]);
}

void accumulate_values() {
  UNROLLED(key_block, KEY_BLOCKS)
    UNROLLED(block, VALUE_BLOCKS) add_values(key_block, block);
}

// The exponentials of one block of keys run beside the products of the block before.
void weigh_and_accumulate_values() {
  weigh_block(0);
  UNROLLED(key_block, KEY_BLOCKS) {
    UNROLLED(block, VALUE_BLOCKS) {
      if (key_block == 0) rescale_block(block);
      add_values(key_block, block);
    }
    if (key_block + 1 < KEY_BLOCKS) weigh_block(key_block + 1);
  }
}

void finish_scores(Work work, Row row, KeyTile tile, ScoreTerms terms) {
  collect_scores();
  if (MODIFIES_SCORES != 0) modify_scores(terms, tile, 0);
  if (is_on_boundary(tile)) hide_invisible_keys(work, row, tile, 0);
}

void start_fetching(CacheHead head, KeyTile tile) {
  if (!is_valid(tile)) return;
  look_up_pages(head, tile);
  stage_pages(head, tile);
  if (IS_PAGED) barrier();
  fetch_keys(head, tile);
}

void walk_in_step(Work work, Row row, CacheHead head, KeyWalk walk, ScoreTerms terms) {
  [[dont_unroll]] for (KeyTile tile = first_tile(walk); is_valid(tile); tile = next_tile(tile)) {
    stage_keys();
    stage_pages(head, next_tile(tile));
    barrier();
    fetch_values(head, tile);
    multiply_keys(false);
    finish_scores(work, row, tile, terms);
    raise_maxima();
    stage_values();
    barrier();
    fetch_keys(head, next_tile(tile));
    weigh_and_accumulate_values();
  }
}

// One tile's exponentials run beside the next one's products, at the price of registers for both.
void walk_with_lagging_values(Work work, Row row, CacheHead head, KeyWalk walk, ScoreTerms terms) {
  KeyTile scored = first_tile(walk);
  if (!is_valid(scored)) return;
  UNROLLED(block, KEY_BLOCKS)
    UNROLLED(i, 8) scores[block][i] = MINUS_INFINITY;
  [[dont_unroll]] for (KeyTile tile = scored; is_valid(tile); tile = next_tile(tile)) {
    stage_keys();
    stage_pages(head, next_tile(tile));
    barrier();
    fetch_values(head, scored);
    multiply_keys(true);
    publish_products();
    stage_values();
    barrier();
    fetch_keys(head, next_tile(tile));
    if (tile.first_place != scored.first_place) accumulate_values();
    finish_scores(work, row, tile, terms);
    raise_and_rescale_if_outgrown();
    scored = tile;
  }
  fetch_values(head, scored);
  weigh_scores();
  barrier();
  stage_values();
  barrier();
  accumulate_values();
}

void main() {
  Work work = find_work();
  Row row = find_row(work, own_team() * MATRIX_ROWS + owned_row());
  CacheHead head = find_cache_head(work);
  KeyWalk walk = plan_walk(work);
  if (finish_if_idle(work, walk)) return;
  ScoreTerms terms = score_terms(row);

  start_fetching(head, first_tile(walk));
  start_softmax(load_queries(row));
  [[dont_unroll]] for (;;) {
    if (LAGS_VALUES != 0) {
      walk_with_lagging_values(work, row, head, walk, terms);
    } else {
      walk_in_step(work, row, head, walk, terms);
    }
    if (!continue_walk(work, walk)) break;
    start_fetching(head, first_tile(walk));
  }
  if (!finish_if_misled(work)) store_rows(work, row);
}
