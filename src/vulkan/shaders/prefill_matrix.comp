// Flash attention for many query rows, on the matrix units.
//
// Grid: x is the KV head, y the tile of TILE_ROWS rows and its key split, z the sequence. The rows
// are tokens times the query heads of the group.
//
// A team of CHANNEL_SLICES subgroups owns ROW_BLOCKS matrices of rows; each member has a slice of
// the channels, and usually a team is one subgroup. A "block" is one matrix, and a "chunk" eight
// channels. "Fetch" loads from the cache into registers, and "stage" moves that to shared memory.
//
// For each tile of TILE_KEYS keys, with what each step reads and writes:
//
//   stage_keys                      fetched_keys           -> key_tile (shared)
//   multiply_keys     S = Q K'      held_queries, key_tile -> products
//   collect_scores                  the team's products    -> scores, with softcap and ALiBi
//   mask_and_rescale  m = max S     scores                 -> scores, maxima; rescales l, O
//   stage_values                    fetched_values         -> value_tile (shared)
//   softmax_block     P = exp(S-m)  scores, maxima         -> weights, lane_sums (l)
//   add_values        O += P V      weights, value_tile    -> weighted_values (O)
//
// V is fetched while K is multiplied, and the next K while V is. At the end, store_rows writes O /
// l, or one split's O, m and l. All that is not marked as shared is in registers. The middle steps
// are in parts/matrix_{products,scores,softmax}.glsl, and plan/interface/constants.inc has the
// constants.
//
// These can be skipped on a first reading:
//
//   TRANSPOSED       AMD's and Intel's build, which computes S' = K Q' and O' = V' P'.
//   VALUES_IN_KEYS   V is a part of K, as in MLA. Tiles of K alone alternate between two buffers.
//   IS_PAGED         A key's slot, its page and token, is looked up a tile ahead into page_tile.
//   SCALES_PRODUCTS  A quantised K is multiplied unscaled. After each step of channels that share a
//                    scale, factor_tile takes the sums to the next scale. With ADDS_MINIMA it also
//                    adds the block's minimum times the sum of q.
//
// Precision: 16-bit operands; scores, softmax and sums in f32.
#version 460
#extension GL_GOOGLE_include_directive : require
#define PINS_FETCHES    // Keeps a compiler from moving a fetch down to its first use.
#define SHARES_LISTING  // See listing_from.
#include "parts/prelude.glsl"

#include "parts/matrix_attend.glsl"

#include "parts/matrix_output.glsl"

const uint KEY_ROW_CHUNKS = PADDED_HEAD_DIM / 8;
const uint VALUE_ROW_CHUNKS = PADDED_VALUE_DIM / 8;
const uint KEY_FETCHES = (TILE_KEYS * KEY_ROW_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
// Transposed products want V staged as [channel][key], so a thread takes a chunk of two keys.
const uint VALUE_KEYS_AT_ONCE = IS_TRANSPOSED ? 2 : 1;
const uint VALUE_PLACES = TILE_KEYS / VALUE_KEYS_AT_ONCE * VALUE_ROW_CHUNKS;
const uint VALUE_FETCHES =
    (VALUE_PLACES + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS * VALUE_KEYS_AT_ONCE;
const uint ROW_STEPS = CHANNEL_SLICES * SCALE_STEPS;
const uint MINIMA_AT = ROW_STEPS * TILE_KEYS;
const uint SCALE_FETCHES = (TILE_KEYS * ROW_STEPS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const uint PAGE_FETCHES = (TILE_KEYS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;

// A pitch is the stride of a row, in these vectors.
shared uvec4 key_tile[KEY_TILE_VECTORS];
shared uvec4 value_tile[VALUE_TILE_VECTORS];
shared float factor_tile[4 * SCALE_TILE_VECTORS];  // [step][key], then the minima alike.

LeftMatrix held_queries[ROW_BLOCKS][HELD_QUERY_BLOCKS];
RawChunk fetched_keys[KEY_FETCHES];
RawChunk fetched_values[VALUE_FETCHES];
uvec3 fetched_key_scales[SCALE_FETCHES];  // A step's scale and minimum, and the next one's scale.
uint looked_up_pages[PAGE_FETCHES];
uint key_buffer = 0;  // Where the staged tile starts.

TileChunk tile_chunk(uint fetch, uint row_chunks) {
  return tile_chunk(fetch, TILE_KEYS, row_chunks);
}

// Two fetches in a row take chunks 0 and 2, or 1 and 3, of one quantised block. They share its
// address and scale, and the bytes of their nibbles. Every other run of four threads swaps them, to
// keep clear of the same banks.
TileChunk cached_chunk(uint format, uint fetch, uint row_chunks) {
  if (!has_blocks(format) || row_chunks % 4 != 0 ||
      TILE_KEYS * row_chunks % (2 * WORKGROUP_THREADS) != 0)
    return tile_chunk(fetch, row_chunks);
  TileChunk pair = tile_chunk(fetch / 2, row_chunks / 2);
  return TileChunk(pair.row, pair.chunk / 2 * 4 | (pair.chunk / 4 ^ fetch) % 2 * 2 | pair.chunk % 2,
                   true);
}

// A few neighbouring threads read a run of a row, and the next few that of the next two keys.
TileChunk value_chunk(uint fetch) {
  if (!IS_TRANSPOSED) return cached_chunk(V_FORMAT, fetch, VALUE_ROW_CHUNKS);
  const uint PAIRS = TILE_KEYS / 2, RUN = VALUE_ROW_CHUNKS % 4 == 0 ? 4 : BLOCK_CHUNKS;
  uint index = fetch / 2 * WORKGROUP_THREADS + gl_LocalInvocationIndex;
  bool exists = (fetch / 2 + 1) * WORKGROUP_THREADS <= VALUE_PLACES || index < VALUE_PLACES;
  uint chunk = index / (RUN * PAIRS) * RUN + index % RUN;
  return TileChunk(index / RUN % PAIRS * 2 + fetch % 2, exists ? chunk : 0, exists);
}

// page_tile has the slots of this tile's keys and of the next tile's.
uint slot_place(KeyTile tile, uint key_in_tile) {
  return tile.first_place / TILE_KEYS % 2 * TILE_KEYS + key_in_tile;
}

void look_up_pages(CacheHead head, KeyTile tile) {
  UNROLLED(fetch, PAGE_FETCHES) {
    looked_up_pages[fetch] =
        look_up_page(head.sequence, readable_key(tile, tile_chunk(fetch, 1).row));
  }
}

// Stages the slots of `tile`, and looks up the pages of the next. A barrier has to follow.
void stage_slots(CacheHead head, KeyTile tile) {
  if (!IS_PAGED) return;
  UNROLLED(fetch, PAGE_FETCHES) {
    TileChunk place = tile_chunk(fetch, 1);
    Slot slot = slot_of(readable_key(tile, place.row), checked_page(looked_up_pages[fetch]));
    if (place.exists) page_tile[slot_place(tile, place.row)] = uvec2(slot.page, slot.token);
  }
  look_up_pages(head, next_tile(tile));
}

Slot slot_for(KeyTile tile, TileChunk place) {
  if (!IS_PAGED) return slot_of(readable_key(tile, place.row), 0);
  uvec2 staged = page_tile[slot_place(tile, place.exists ? place.row : 0)];
  return Slot(staged.x, staged.y);
}

// readable_key clamps a key past the end to one that exists, so no fetch needs a branch.
void fetch_keys(CacheHead head, KeyTile tile) {
  UNROLLED(fetch, KEY_FETCHES) {
    TileChunk place = cached_chunk(K_FORMAT, fetch, KEY_ROW_CHUNKS);
    fetched_keys[fetch] =
        fetch_key_chunk(head, slot_for(tile, place), PADDED_HEAD_DIM, place.chunk, 0);
  }
  if (SCALES_PRODUCTS == 0) return;
  UNROLLED(fetch, SCALE_FETCHES) {
    TileChunk place = tile_chunk(fetch, ROW_STEPS);
    Slot slot = slot_for(tile, place);
    uint slice = place.chunk / SCALE_STEPS, step = place.chunk % SCALE_STEPS;
    fetched_key_scales[fetch] =
        uvec3(fetch_key_scale(head, slot, first_channel_of(slice, step)),
              fetch_key_scale(head, slot, first_channel_of(slice, step + 1)).x);
  }
}

void fetch_values(CacheHead head, KeyTile tile) {
  UNROLLED(fetch, VALUE_FETCHES) {
    TileChunk place = value_chunk(fetch);
    fetched_values[fetch] =
        fetch_value_chunk(head, slot_for(tile, place), PADDED_VALUE_DIM, place.chunk, 0);
  }
}

void stage_keys() {
  if (VALUES_IN_KEYS != 0) key_buffer = KEY_TILE_VECTORS / 2 - key_buffer;
  UNROLLED(fetch, KEY_FETCHES) {
    TileChunk place = cached_chunk(K_FORMAT, fetch, KEY_ROW_CHUNKS);
    uvec4 operands = key_operands(fetched_keys[fetch]);
    if (place.exists) key_tile[key_buffer + place.row * KEY_PITCH + place.chunk] = operands;
  }
  if (SCALES_PRODUCTS == 0) return;
  UNROLLED(fetch, SCALE_FETCHES) {
    TileChunk place = tile_chunk(fetch, ROW_STEPS);
    uvec3 scales = fetched_key_scales[fetch];
    vec2 factors = step_factors(place.chunk % SCALE_STEPS, scales.xy, scales.z);
    uint index = place.chunk * TILE_KEYS + place.row;
    if (place.exists) factor_tile[index] = factors.x;
    if (place.exists && ADDS_MINIMA) factor_tile[MINIMA_AT + index] = factors.y;
  }
}

// Each block of channels starts two vectors late, which spreads a run over the banks.
uint transposed_channel(uint channel) {
  return channel * VALUE_PITCH + channel / MATRIX_COLUMNS * 2;
}

void stage_transposed_values() {
  UNROLLED(pair, VALUE_FETCHES / 2) {
    TileChunk place = value_chunk(2 * pair);
    uvec4 even = value_operands(fetched_values[2 * pair]);
    uvec4 odd = value_operands(fetched_values[2 * pair + 1]);
    if (!place.exists) continue;
    uint start = transposed_channel(8 * place.chunk) + place.row / 8, word = place.row / 2 % 4;
    UNROLLED(i, 4) {
      value_tile[start + 2 * i * VALUE_PITCH][word] = even[i] & 0xffffu | odd[i] << 16;
      value_tile[start + (2 * i + 1) * VALUE_PITCH][word] = even[i] >> 16 | odd[i] & 0xffff0000u;
    }
  }
}

void stage_values() {
  if (IS_TRANSPOSED) {
    stage_transposed_values();
    return;
  }
  UNROLLED(fetch, VALUE_FETCHES) {
    TileChunk place = value_chunk(fetch);
    uvec4 operands = value_operands(fetched_values[fetch]);
    if (place.exists) value_tile[place.row * VALUE_PITCH + place.chunk] = operands;
  }
}

// `exchange` is shared scratch, with a region for each subgroup. Queries that find no room in
// registers stay there, after any products that it
// publishes, with row blocks side by side.
uint staged_query_block(uint row_block, uint channel_block) {
  uint block = (channel_block - HELD_QUERY_BLOCKS) * ROW_BLOCKS + row_block;
  uint published = CHANNEL_SLICES > 1 ? ROW_BLOCKS * KEY_BLOCKS * SUM_BLOCK_VECTORS : 0;
  return region_of(gl_SubgroupID) + published + block * BLOCK_CHUNKS;
}

void fetch_own_queries(Work work) {
  UNROLLED(row_block, ROW_BLOCKS) fetch_queries(row_block, find_row(work, row_in_tile(row_block)));
}

void place_queries(Work work) {
  uvec4 chunks[ROW_BLOCKS][HEAD_BLOCKS];
  UNROLLED(row_block, ROW_BLOCKS) {
    Row row = find_row(work, row_in_tile(row_block));
    uvec4 of_rows[HEAD_BLOCKS];
    start_scores(row_block, row, take_query_chunks(row_block, row, of_rows));
    UNROLLED(block, HEAD_BLOCKS) chunks[row_block][block] = of_rows[block];
  }
  // The held ones come first, as they pass through the region.
  UNROLLED(block, HEAD_BLOCKS)
    UNROLLED(row_block, ROW_BLOCKS) {
      if (block < HELD_QUERY_BLOCKS) {
        if (block % DEPTH_BLOCKS == 0)
          held_queries[row_block][block] =
              left_matrix_of(chunks[row_block][block], chunks[row_block][block + DEPTH_BLOCKS - 1]);
      } else {
        exchange[staged_query_block(row_block, block) + owned_row() * ROW_PITCH + owned_chunk()] =
            chunks[row_block][block];
      }
    }
}

LeftMatrix query_matrix(uint row_block, uint channel_block) {
  if (channel_block < HELD_QUERY_BLOCKS) return held_queries[row_block][channel_block];
  LeftMatrix queries;
  LOAD_LEFT(queries, exchange, staged_query_block(row_block, channel_block), ROW_PITCH);
  return queries;
}

RightMatrix key_matrix(uint channel_block, uint block) {
  uint slice_start = key_buffer + own_slice() * HEAD_BLOCKS * BLOCK_CHUNKS;
  RightMatrix keys;
  LOAD_RIGHT(keys, key_tile,
             slice_start + block * MATRIX_COLUMNS * KEY_PITCH + channel_block * BLOCK_CHUNKS,
             KEY_PITCH, COLUMN_MAJOR);
  return keys;
}

vec2 key_factors(uint step, uint block, uint column) {
  uint index = (own_slice() * SCALE_STEPS + step) * TILE_KEYS + key_of(block, column);
  return vec2(factor_tile[index], ADDS_MINIMA ? factor_tile[MINIMA_AT + index] : 0);
}

RightMatrix value_matrix(uint key_block, uint block) {
  uint first_key = key_block * MATRIX_COLUMNS;
  uint chunk = (own_slice() * VALUE_BLOCKS + block) * BLOCK_CHUNKS;
  RightMatrix values;
  if (VALUES_IN_KEYS != 0) {
    LOAD_RIGHT(values, key_tile,
               key_buffer + first_key * KEY_PITCH + call.first_value_chunk + chunk, KEY_PITCH,
               ROW_MAJOR);
  } else if (IS_TRANSPOSED) {
    LOAD_RIGHT(values, value_tile, transposed_channel(8 * chunk) + first_key / 8, VALUE_PITCH,
               COLUMN_MAJOR);
  } else {
    LOAD_RIGHT(values, value_tile, first_key * VALUE_PITCH + chunk, VALUE_PITCH, ROW_MAJOR);
  }
  return values;
}

void add_values(uint key_block, uint block) {
  RightMatrix values = value_matrix(key_block, block);
  UNROLLED(row_block, ROW_BLOCKS)
    weighted_values[row_block][block] =
        multiply_add(weights[row_block][key_block], values, weighted_values[row_block][block]);
}

// The exponentials of one block of keys run beside the products of the block before. An operand
// spans DEPTH_BLOCKS blocks, which is one except on Intel.
void softmax_and_multiply_values() {
  softmax_block(0);
  EACH_LEFT_MATRIX(key_block, KEY_BLOCKS) {
    UNROLLED(block, VALUE_BLOCKS) add_values(key_block, block);
    if (key_block + DEPTH_BLOCKS < KEY_BLOCKS) softmax_block(key_block + DEPTH_BLOCKS);
  }
}

void start_fetching(CacheHead head, KeyTile tile) {
  if (!is_valid(tile)) return;
  look_up_pages(head, tile);
  stage_slots(head, tile);
  if (IS_PAGED) barrier();
  fetch_keys(head, tile);
}

// The staged slots are ready only after a barrier.
bool fetches_keys_early() { return VALUES_IN_KEYS != 0 && !IS_PAGED; }

void stage_values_and_fetch_keys(CacheHead head, KeyTile tile) {
  if (VALUES_IN_KEYS == 0) stage_values();
  if (!fetches_keys_early()) fetch_keys(head, next_tile(tile));
  barrier();
}

// S = Q K', masked. Rows whose maximum has grown get their sums and outputs rescaled.
void score_tile(Work work, CacheHead head, KeyTile tile) {
  stage_keys();
  stage_slots(head, next_tile(tile));
  if (VALUES_IN_KEYS == 0) fetch_values(head, tile);
  if (fetches_keys_early()) fetch_keys(head, next_tile(tile));
  barrier();
  multiply_keys();
  // A team adds its slices' products through shared memory, and needs the next barrier for that.
  publish_products();
  if (CHANNEL_SLICES > 1) stage_values_and_fetch_keys(head, tile);
  collect_scores(tile, /*first_in_tile=*/0);
  mask_and_rescale(work, tile, /*first_in_tile=*/0);
}

// P = exp(S - m), l += sum(P), O += P V.
void add_tile(CacheHead head, KeyTile tile) {
  if (CHANNEL_SLICES == 1) stage_values_and_fetch_keys(head, tile);
  softmax_and_multiply_values();
}

#ifdef TRANSPOSED
// The main loop. It is one for all segments, as Intel's compiler copies the outputs for each loop.
void attend_to_keys(inout Work work, CacheHead head, KeyIterator iterator) {
  park(work);  // In shared memory, which frees its registers.
  [[dont_unroll]] for (KeyTile tile = first_tile(iterator); is_valid(tile);) {
    score_tile(parked_work, head, tile);
    add_tile(head, tile);
    if (advance_tile(parked_work, tile)) start_fetching(head, tile);
  }
  work = parked_work;
}
#else
// The main loop. Its back edge comes right after the outputs are rescaled. Anywhere else, NVIDIA's
// compiler keeps copies of them, which take time and registers.
void attend_to_segment(Work work, CacheHead head, KeyIterator iterator) {
  KeyTile tile = first_tile(iterator);
  if (!is_valid(tile)) return;
  score_tile(work, head, tile);
  [[dont_unroll]] for (;;) {
    add_tile(head, tile);
    tile = next_tile(tile);
    if (!is_valid(tile)) break;
    score_tile(work, head, tile);
  }
}

// A range of keys is one segment. A sparse pattern has as many as it takes to list its keys.
void attend_to_keys(Work work, CacheHead head, KeyIterator iterator) {
  [[dont_unroll]] for (;;) {
    attend_to_segment(work, head, iterator);
    if (!advance_segment(work, iterator)) break;
    start_fetching(head, first_tile(iterator));
  }
}
#endif

void main() {
  Work work = find_work();
  if (has_no_rows(work)) return;
  // The queries arrive while a sparse pattern's keys are listed, if there are registers to wait in.
  if (!IS_TRANSPOSED) fetch_own_queries(work);
  CacheHead head = find_cache_head(work);
  KeyIterator iterator = make_key_iterator(work);
  if (exit_if_no_keys(work, iterator)) return;

  start_fetching(head, first_tile(iterator));
  if (IS_TRANSPOSED) fetch_own_queries(work);
  place_queries(work);
  if (ADDS_MINIMA) subgroupBarrier();
  sum_queries();    // Only for a format of K that has minima.
  start_softmax();  // m = lowest, l = 0, O = 0.
  attend_to_keys(work, head, iterator);
  if (!exit_on_bad_page(work)) store_rows(work);
}
