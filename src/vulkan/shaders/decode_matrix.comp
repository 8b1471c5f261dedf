// Flash decoding: attention for few query rows, on the matrix units.
//
// Grid: x is the KV head, y the tile of MATRIX_ROWS rows and its key split, z the sequence. The
// rows are tokens times the query heads of the group.
//
// A team of CHANNEL_SLICES subgroups shares the channels of a head. All teams have the same rows,
// and each has its own keys of a tile and its own softmax. Each lane loads whole chunks (eight
// channels) of K and V, and puts them in the matrix elements that it holds. That permutes the
// channels, which is harmless: the queries are permuted alike, and the output is put back in order.
// Only ggml's blocks pass through shared memory first.
//
// For each tile of TILE_KEYS keys, with what each step reads and writes:
//
//   multiply_keys       S = Q K'      queries, fetched_keys   -> products
//   fetch_keys                        the next tile of K      -> fetched_keys
//   collect_scores                    the team's products     -> scores, with softcap and ALiBi
//   mask, raise_maxima  m = max S     scores                  -> scores, maxima; rescales l, O
//   softmax_tile        P = exp(S-m)  scores, maxima          -> weights, lane_sums (l)
//   accumulate_values   O += P V      weights, fetched_values -> weighted_values (O)
//   fetch_values                      the next tile of V      -> fetched_values
//
// At the end, store_rows reduces the teams and writes O / l, or one split's O, m and l. The last
// split of a tile to finish may then do the split-K reduction.
//
// Precision: 16-bit operands; scores, softmax and sums in f32.
#version 460
#extension GL_GOOGLE_include_directive : require
#define STAGES_BLOCKS
#include "parts/prelude.glsl"

#include "parts/matrix_attend.glsl"

#include "parts/last_split.glsl"
#include "parts/staged_blocks.glsl"

const uint TEAMS = SUBGROUPS / CHANNEL_SLICES;

// As a quantised cache does. The others wait for memory.
const bool WAITS_FOR_ARITHMETIC = K_FORMAT >= FORMAT_I8 || V_FORMAT >= FORMAT_I8;

// In a right matrix the channels are K's rows and V's columns. A lane holds a few channels of each
// matrix, so its chunk spans a run of matrices.
const uint RIGHT_LANE_COLUMNS = 8 / RIGHT_LANE_ROWS;
const uint KEY_RUN_BLOCKS = 8 / RIGHT_LANE_ROWS;
const uint VALUE_RUN_BLOCKS = 8 / RIGHT_LANE_COLUMNS;
const uint KEY_RUN_CHUNKS = KEY_RUN_BLOCKS * BLOCK_CHUNKS;
const uint VALUE_RUN_CHUNKS = VALUE_RUN_BLOCKS * BLOCK_CHUNKS;
const uint KEY_RUNS = HEAD_BLOCKS / KEY_RUN_BLOCKS;
const uint VALUE_RUNS = VALUE_BLOCKS / VALUE_RUN_BLOCKS;

LeftMatrix queries[HEAD_BLOCKS];
RawChunk fetched_keys[KEY_BLOCKS][RIGHT_LANE_COLUMNS][KEY_RUNS];
RawChunk fetched_values[KEY_BLOCKS][RIGHT_LANE_ROWS][VALUE_RUNS];

const uint ROW_ROUNDS = MATRIX_COLUMNS / ROWS_AT_ONCE;
const uint KEY_WORD_LOADS = (KEY_SLICE_BYTES + 4 * ROW_LANES - 1) / (4 * ROW_LANES);
const uint VALUE_WORD_LOADS = (VALUE_SLICE_BYTES + 4 * ROW_LANES - 1) / (4 * ROW_LANES);
uvec2 fetched_key_words[KEY_BLOCKS][ROW_ROUNDS][KEY_WORD_LOADS];
uvec2 fetched_value_words[KEY_BLOCKS][ROW_ROUNDS][VALUE_WORD_LOADS];

// Each lane looks after one key of a block: its scales, and its page, which it looks up a tile
// before that key is fetched.
uvec2 fetched_key_scales[KEY_BLOCKS][SCALE_STEPS];
vec2 own_key_factors[KEY_BLOCKS][SCALE_STEPS];
uint looked_up_pages[KEY_BLOCKS];
uint pages[KEY_BLOCKS];

uint right_element(uint row, uint column) {
  return nibble(RIGHT_ORDER, row * RIGHT_LANE_COLUMNS + column);
}

// The bits of a row or column number that tell a lane's elements apart; the others tell lanes
// apart.
uint element_row_bits() { return element_cell(RIGHT_LAYOUT, 7) / MATRIX_COLUMNS; }
uint element_column_bits() { return element_cell(RIGHT_LAYOUT, 7) % MATRIX_COLUMNS; }

uint extract_bits(uint value, uint mask) {
  uint result = 0;
  UNROLLED(bit, 4) result |= ((value & mask) >> bit & 1u) << bitCount(mask & ((1u << bit) - 1));
  return result;
}

uint first_own_key() { return own_team() * KEY_BLOCKS * MATRIX_COLUMNS; }

uint own_key(KeyTile tile, uint block, uint in_block) {
  return readable_key(tile, first_own_key() + block * MATRIX_COLUMNS + in_block);
}

void look_up_pages(CacheHead head, KeyTile tile) {
  UNROLLED(block, KEY_BLOCKS) {
    uint key = own_key(tile, block, gl_SubgroupInvocationID % MATRIX_COLUMNS);
    looked_up_pages[block] = look_up_page(head.sequence, key);
  }
}

// Makes `tile` the one that own_slot knows.
void advance_pages(CacheHead head, KeyTile tile) {
  UNROLLED(block, KEY_BLOCKS) pages[block] = checked_page(looked_up_pages[block]);
  look_up_pages(head, next_tile(tile));
}

Slot own_slot(KeyTile tile, uint block, uint in_block) {
  uint page = IS_PAGED ? subgroupShuffle(pages[block], in_block) : 0;
  return slot_of(own_key(tile, block, in_block), page);
}

void fetch_key_scales(CacheHead head, KeyTile tile) {
  UNROLLED(block, KEY_BLOCKS) {
    uint key = own_key(tile, block, gl_SubgroupInvocationID % MATRIX_COLUMNS);
    UNROLLED(step, SCALE_STEPS)
      fetched_key_scales[block][step] =
          fetch_key_scale(head, slot_of(key, pages[block]), first_channel_of(own_slice(), step));
  }
}

// Each lane of a row has one place in every run. Where it loads two chunks at once, they are its
// chunks of two runs.
uint chunk_at(uint run, uint place, uint run_chunks, uint load_chunks) {
  return (run / load_chunks * run_chunks + place) * load_chunks + run % load_chunks;
}

uint key_place() { return extract_bits(row_of_element(RIGHT_LAYOUT, 0), ~element_row_bits()); }
uint value_place() {
  return extract_bits(column_of_element(RIGHT_LAYOUT, 0), ~element_column_bits());
}

// The keys of a block that the lane has elements of, in K and in V.
uint held_key(uint column) { return column_of_element(RIGHT_LAYOUT, right_element(0, column)); }
uint held_value(uint row) { return row_of_element(RIGHT_LAYOUT, right_element(row, 0)); }
// And those that it fetches words of.
uint fetched_row(uint round) { return round * ROWS_AT_ONCE + gl_SubgroupInvocationID / ROW_LANES; }

BlockRows key_rows() {
  return BlockRows(key_format(), HEAD_BLOCKS * MATRIX_COLUMNS, KEY_SLICE_BYTES);
}
BlockRows value_rows() {
  return BlockRows(value_format(), VALUE_BLOCKS * MATRIX_COLUMNS, VALUE_SLICE_BYTES);
}

#define EACH_FETCHED_WORD(block, round, load, loads) \
  UNROLLED(block, KEY_BLOCKS)                        \
    UNROLLED(round, ROW_ROUNDS)                      \
      UNROLLED(load, loads)

void fetch_keys(CacheHead head, KeyTile tile) {
  if (K_FORMAT >= FORMAT_QUANT_BITS_UNIT) {
    EACH_FETCHED_WORD(block, round, load, KEY_WORD_LOADS)
    fetched_key_words[block][round][load] = fetch_row_word(
        call.k, head.keys, own_slot(tile, block, fetched_row(round)), key_rows(), load);
    return;
  }
  uint first_load = own_slice() * HEAD_BLOCKS * BLOCK_CHUNKS / KEY_LOAD_CHUNKS + key_place();
  UNROLLED(block, KEY_BLOCKS)
    UNROLLED(column, RIGHT_LANE_COLUMNS) {
      Slot slot = own_slot(tile, block, held_key(column));
      UNROLLED(load, KEY_RUNS / KEY_LOAD_CHUNKS) {
        uint step = load * KEY_RUN_CHUNKS;
        if (KEY_LOAD_CHUNKS == 1) {
          fetched_keys[block][column][load] =
              fetch_key_chunk(head, slot, PADDED_HEAD_DIM, first_load, step);
        } else {
          ChunkPair pair = fetch_key_pair(head, slot, PADDED_HEAD_DIM, first_load, step);
          UNROLLED(i, 2) fetched_keys[block][column][2 * load + i] = pair.chunks[i];
        }
      }
    }
  if (SCALES_PRODUCTS != 0) fetch_key_scales(head, tile);
}

void fetch_values(CacheHead head, KeyTile tile) {
  if (V_FORMAT >= FORMAT_QUANT_BITS_UNIT) {
    EACH_FETCHED_WORD(block, round, load, VALUE_WORD_LOADS)
    fetched_value_words[block][round][load] = fetch_row_word(
        call.v, head.values, own_slot(tile, block, fetched_row(round)), value_rows(), load);
    return;
  }
  uint first_load = own_slice() * VALUE_BLOCKS * BLOCK_CHUNKS / VALUE_LOAD_CHUNKS + value_place();
  UNROLLED(block, KEY_BLOCKS)
    UNROLLED(row, RIGHT_LANE_ROWS) {
      Slot slot = own_slot(tile, block, held_value(row));
      UNROLLED(load, VALUE_RUNS / VALUE_LOAD_CHUNKS) {
        uint step = load * VALUE_RUN_CHUNKS;
        if (VALUE_LOAD_CHUNKS == 1) {
          fetched_values[block][row][load] =
              fetch_value_chunk(head, slot, PADDED_VALUE_DIM, first_load, step);
        } else {
          ChunkPair pair = fetch_value_pair(head, slot, PADDED_VALUE_DIM, first_load, step);
          UNROLLED(i, 2) fetched_values[block][row][2 * load + i] = pair.chunks[i];
        }
      }
    }
}

StagedKey staged_key(uint block, uint of_lane, uint in_block) {
  return StagedKey(of_lane, block * MATRIX_COLUMNS + in_block);
}

// These two turn fetched words into the chunks that other formats are fetched as.
void deal_key_blocks() {
  if (K_FORMAT < FORMAT_QUANT_BITS_UNIT) return;
  order_staged_words();
  EACH_FETCHED_WORD(block, round, load, KEY_WORD_LOADS)
  stage_row_word(fetched_key_words[block][round][load], key_rows(),
                 staged_key(block, fetched_row(0), round * ROWS_AT_ONCE), load);
  order_staged_words();
  UNROLLED(block, KEY_BLOCKS) {
    UNROLLED(column, RIGHT_LANE_COLUMNS) {
      StagedKey key =
          staged_key(block, held_key(0),
                     element_cell(RIGHT_LAYOUT, right_element(0, column)) % MATRIX_COLUMNS);
      UNROLLED(run, KEY_RUNS)
        fetched_keys[block][column][run] =
            staged_chunk(key_rows(), key, key_place(), run * KEY_RUN_CHUNKS);
    }
    StagedKey own = staged_key(block, gl_SubgroupInvocationID % MATRIX_COLUMNS, 0);
    UNROLLED(step, SCALE_STEPS)
      fetched_key_scales[block][step] = staged_scale(key_rows(), own, step);
  }
}

void deal_value_blocks() {
  if (V_FORMAT < FORMAT_QUANT_BITS_UNIT) return;
  order_staged_words();
  EACH_FETCHED_WORD(block, round, load, VALUE_WORD_LOADS)
  stage_row_word(fetched_value_words[block][round][load], value_rows(),
                 staged_key(block, fetched_row(0), round * ROWS_AT_ONCE), load);
  order_staged_words();
  UNROLLED(block, KEY_BLOCKS)
    UNROLLED(row, RIGHT_LANE_ROWS) {
      StagedKey key = staged_key(
          block, held_value(0), element_cell(RIGHT_LAYOUT, right_element(row, 0)) / MATRIX_COLUMNS);
      UNROLLED(run, VALUE_RUNS)
        fetched_values[block][row][run] =
            staged_chunk(value_rows(), key, value_place() * VALUE_LOAD_CHUNKS,
                         chunk_at(run, 0, VALUE_RUN_CHUNKS, VALUE_LOAD_CHUNKS));
    }
}

Operand operand_at(uvec4 operands, uint channel) {
  return operand_in(operands[channel / 2], channel % 2);
}

// Some bits of the column of an element. Masking by what lanes can contribute shows the compiler
// when the result is a constant.
uint column_bits(uint layout_bits, uint element, uint mask) {
  uint lane_bits = ~element_cell(layout_bits, 7) % MATRIX_COLUMNS;
  return extract_bits(lane_cell(layout_bits) & lane_bits, mask) +
         extract_bits(element_cell(layout_bits, element) % MATRIX_COLUMNS, mask);
}

float load_queries(Row row) {
  uvec4 chunks[HEAD_BLOCKS];
  fetch_queries(0, row);
  float unit = take_query_chunks(0, row, chunks);
  uint region = region_of(gl_SubgroupID);
  UNROLLED(block, HEAD_BLOCKS) {
    exchange[region + owned_row() * ROW_PITCH + block * BLOCK_CHUNKS + owned_chunk()] =
        chunks[block];
  }
  subgroupBarrier();
  UNROLLED(block, HEAD_BLOCKS)
    UNROLLED(element, 8) {
      uint chunk =
          chunk_at(block / KEY_RUN_BLOCKS, column_bits(LEFT_LAYOUT, element, ~element_row_bits()),
                   KEY_RUN_CHUNKS, KEY_LOAD_CHUNKS);
      uint channel = block % KEY_RUN_BLOCKS * RIGHT_LANE_ROWS +
                     column_bits(LEFT_LAYOUT, element, element_row_bits());
      uvec2 place = unfolded(K_FORMAT, chunk, channel);
      uint vector = region + row_of_element(LEFT_LAYOUT, element) * ROW_PITCH + place.x;
      uint word = exchange[vector][place.y / 2];
      queries[block][element] = channel % 2 == 0 ? operand_in(word, 0) : operand_in(word, 1);
    }
  subgroupBarrier();
  return unit;
}

LeftMatrix query_matrix(uint row_block, uint channel_block) { return queries[channel_block]; }

RightMatrix key_matrix(uint channel_block, uint block) {
  RightMatrix keys;
  UNROLLED(row, RIGHT_LANE_ROWS)
    UNROLLED(column, RIGHT_LANE_COLUMNS) {
      keys[right_element(row, column)] =
          operand_at(key_operands(fetched_keys[block][column][channel_block / KEY_RUN_BLOCKS]),
                     channel_block % KEY_RUN_BLOCKS * RIGHT_LANE_ROWS + row);
    }
  return keys;
}

void find_key_factors() {
  if (SCALES_PRODUCTS == 0) return;
  UNROLLED(block, KEY_BLOCKS)
    UNROLLED(step, SCALE_STEPS)
      own_key_factors[block][step] =
          step_factors(step, fetched_key_scales[block][step],
                       fetched_key_scales[block][min(step + 1, SCALE_STEPS - 1)].x);
}

vec2 key_factors(uint step, uint block, uint column) {
  vec2 own = own_key_factors[block][step];
  uint lane = key_of(0, column);
  return vec2(subgroupShuffle(own.x, lane), ADDS_MINIMA ? subgroupShuffle(own.y, lane) : 0);
}

void accumulate_values() {
  UNROLLED(key_block, KEY_BLOCKS)
    UNROLLED(block, VALUE_BLOCKS) {
      RightMatrix values;
      UNROLLED(row, RIGHT_LANE_ROWS)
        UNROLLED(column, RIGHT_LANE_COLUMNS) {
          values[right_element(row, column)] =
              operand_at(value_operands(fetched_values[key_block][row][block / VALUE_RUN_BLOCKS]),
                         block % VALUE_RUN_BLOCKS * RIGHT_LANE_COLUMNS + column);
        }
      weighted_values[0][block] =
          multiply_add(weights[0][key_block], values, weighted_values[0][block]);
    }
}

// Outputs pass through shared memory half their rows at a time. Most calls have only the first.
const uint HALF_ROWS = MATRIX_ROWS / 2;
const uint SLICE_CHUNKS = VALUE_BLOCKS * BLOCK_CHUNKS;

// Puts the channels back in order. The first halves of all chunks come before the second halves.
void publish_output_row(uint row, uint start) {
  UNROLLED(block, VALUE_BLOCKS)
    UNROLLED(column, LANE_COLUMNS) {
      uint element = sum_element(row, column);
      uint place = column_bits(SUM_LAYOUT, element, ~element_column_bits());
      uint chunk = chunk_at(block / VALUE_RUN_BLOCKS, place, VALUE_RUN_CHUNKS, VALUE_LOAD_CHUNKS);
      uint channel = block % VALUE_RUN_BLOCKS * RIGHT_LANE_COLUMNS +
                     column_bits(SUM_LAYOUT, element, element_column_bits());
      uvec2 stored = unfolded(V_FORMAT, chunk, channel);
      exchange[start + stored.y / 4 * SLICE_CHUNKS + stored.x][channel % 4] =
          floatBitsToUint(weighted_values[0][block][element]);
    }
}

void publish_outputs(uint first_row) {
  UNROLLED(row, LANE_ROWS) {
    uint in_half = matrix_row(row) - first_row;
    if (in_half < HALF_ROWS)
      publish_output_row(row, region_of(gl_SubgroupID) + in_half * VALUE_PITCH);
  }
}

Chunk published_output(uint team, uint in_half, uint chunk) {
  uint subgroup = team * CHANNEL_SLICES + (CHANNEL_SLICES > 1 ? chunk / SLICE_CHUNKS : 0);
  uint start = region_of(subgroup) + in_half * VALUE_PITCH + chunk % SLICE_CHUNKS;
  return Chunk(uintBitsToFloat(exchange[start]), uintBitsToFloat(exchange[start + SLICE_CHUNKS]));
}

// A few threads share a row, and add up what the teams have of it.
void store_half(Work work, uint first_row) {
  const uint ROW_THREADS = WORKGROUP_THREADS / HALF_ROWS;
  uint in_half = gl_LocalInvocationIndex / ROW_THREADS;
  uint first_chunk = gl_LocalInvocationIndex % ROW_THREADS;
  Statistics parts[TEAMS], reduced = NO_KEYS;
  UNROLLED(team, TEAMS) {
    parts[team] = published_statistics(team * CHANNEL_SLICES, 0, first_row + in_half);
    reduced.maximum = max(reduced.maximum, parts[team].maximum);
  }
  float factors[TEAMS];
  UNROLLED(team, TEAMS) {
    factors[team] = relative_weight(parts[team].maximum, reduced.maximum);
    reduced.sum += parts[team].sum * factors[team];
  }
  RowEpilogue epilogue =
      start_epilogue(work, find_row(work, first_row + in_half), reduced, first_chunk == 0);
  [[dont_unroll]] for (uint chunk = first_chunk; epilogue.is_stored && chunk < VALUE_CHUNKS;
                       chunk += ROW_THREADS) {
    Chunk values = ZERO_CHUNK;
    UNROLLED(team, TEAMS) values += published_output(team, in_half, chunk) * factors[team];
    store_chunk_of_row(epilogue, chunk, in_order_of(V_FORMAT, values) * exp2(-WEIGHT_HEADROOM));
  }
}

void store_rows(Work work) {
  publish_statistics();
  [[dont_unroll]] for (uint first_row = 0; first_row < stored_rows(work); first_row += HALF_ROWS) {
    // Other subgroups may still be reading this one's products, or its first half.
    if (CHANNEL_SLICES > 1 || first_row != 0) barrier();
    publish_outputs(first_row);
    barrier();
    store_half(work, first_row);
  }
}

void start_fetching(CacheHead head, KeyTile tile) {
  if (!is_valid(tile)) return;
  look_up_pages(head, tile);
  advance_pages(head, tile);
  fetch_keys(head, tile);
  fetch_values(head, tile);
}

// From the products to O += P V.
void add_tile(Work work, KeyTile tile) {
  if (CHANNEL_SLICES > 1) {
    barrier();
    publish_products();
    barrier();
  }
  collect_scores(tile, first_own_key());
  if (WAITS_FOR_ARITHMETIC) {
    mask_and_rescale(work, tile, first_own_key());
  } else {
    if (MODIFIES_SCORES == 0) settle_scores();
    if (is_on_boundary(tile)) {
      if (IS_MASKED) apply_mask(work, tile, first_own_key());
      hide_invisible_keys(work, tile, first_own_key());
    }
    raise_maxima(false);
  }
  softmax_tile();
  deal_value_blocks();
  accumulate_values();
}

// Registers are refilled as soon as they are free, so that loads are always in flight. What is
// fetched under a condition may be copied at once, which waits for it, so the last tile comes after
// the loop. With a quantised cache that takes too many registers. Blocks fetch their last key once
// more instead, and the fewer loads of int8 and fp8 can bear the condition.
const bool LOOP_HAS_LAST_TILE = WAITS_FOR_ARITHMETIC;
const bool GUARDS_FETCHES = (K_FORMAT | V_FORMAT) < FORMAT_QUANT_BITS_UNIT && LOOP_HAS_LAST_TILE;

void attend_to_segment(Work work, CacheHead head, KeyIterator iterator) {
  KeyTile tile = first_tile(iterator);
  if (!LOOP_HAS_LAST_TILE && !is_valid(tile)) return;
  [[dont_unroll]] for (; is_valid(LOOP_HAS_LAST_TILE ? tile : next_tile(tile));
                       tile = next_tile(tile)) {
    deal_key_blocks();
    find_key_factors();
    multiply_keys();
    if (!GUARDS_FETCHES || is_valid(next_tile(tile))) {
      advance_pages(head, next_tile(tile));
      fetch_keys(head, next_tile(tile));
    }
    add_tile(work, tile);
    if (GUARDS_FETCHES && !is_valid(next_tile(tile))) break;
    fetch_values(head, next_tile(tile));
  }
  if (LOOP_HAS_LAST_TILE) return;
  multiply_keys();
  add_tile(work, tile);
}

void main() {
  Work work = find_work();
  Row row = find_row(work, owned_row());
  CacheHead head = find_cache_head(work);
  KeyIterator iterator = make_key_iterator(work);
  if (exit_if_no_keys(work, iterator)) return;

  start_fetching(head, first_tile(iterator));
  start_scores(0, row, load_queries(row));
  sum_queries();
  keep_levels();
  start_softmax();
  [[dont_unroll]] for (;;) {
    attend_to_segment(work, head, iterator);
    if (!advance_segment(work, iterator)) break;
    start_fetching(head, first_tile(iterator));
  }
  if (!exit_on_bad_page(work)) store_rows(work);
  reduce_splits_if_last(work);
}
