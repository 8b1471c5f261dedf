// Attention for few rows, on the matrix units, with the keys split over workgroups.
//
// Grid: see work.glsl. All teams of subgroups have the same MATRIX_ROWS rows and take turns along
// the keys; they join their results at the end. K and V never pass through shared memory: each lane
// loads whole chunks and deals them to the matrix elements that it holds. That shuffles the
// channels, which is harmless as the queries are shuffled alike and the output is put back in
// order. Precision: 16-bit operands; scores, softmax and sums in f32.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/matrix_attend.glsl"

const uint TEAMS = SUBGROUPS / CHANNEL_SLICES;

// In a right matrix the channels are K's rows and V's columns. A lane holds a few channels of each
// matrix, so its chunk spans a run of matrices.
const uint RIGHT_LANE_COLUMNS = 8 / RIGHT_LANE_ROWS;
const uint KEY_RUN_BLOCKS = 8 / RIGHT_LANE_ROWS;
const uint VALUE_RUN_BLOCKS = 8 / RIGHT_LANE_COLUMNS;
const uint KEY_RUN_CHUNKS = KEY_RUN_BLOCKS * BLOCK_CHUNKS;
const uint VALUE_RUN_CHUNKS = VALUE_RUN_BLOCKS * BLOCK_CHUNKS;
const uint KEY_RUNS = HEAD_BLOCKS / KEY_RUN_BLOCKS;
const uint VALUE_RUNS = VALUE_BLOCKS / VALUE_RUN_BLOCKS;

RawChunk fetched_keys[KEY_BLOCKS][RIGHT_LANE_COLUMNS][KEY_RUNS];
RawChunk fetched_values[KEY_BLOCKS][RIGHT_LANE_ROWS][VALUE_RUNS];

// Each lane looks after one key of a block: its scales, and its page, which it looks up a tile
// before that key is fetched.
uint fetched_key_scales[KEY_BLOCKS][SCALE_STEPS];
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

uint deposit_bits(uint value, uint mask) {
  uint result = 0;
  UNROLLED(bit, 4) result |= (value >> bitCount(mask & ((1u << bit) - 1)) & 1u) << bit;
  return result & mask;
}

uint first_own_key() { return own_team() * KEY_BLOCKS * MATRIX_COLUMNS; }

uint own_key(KeyTile tile, uint block, uint in_block) {
  return readable_key(tile, first_own_key() + block * MATRIX_COLUMNS + in_block);
}

void look_up_pages(CacheHead head, KeyTile tile) {
  UNROLLED(block, KEY_BLOCKS) {
    uint key = own_key(tile, block, gl_SubgroupInvocationID % MATRIX_COLUMNS);
    looked_up_pages[block] = look_up_page(head.entry, key);
  }
}

// Makes `tile` the one that own_slot knows.
void turn_pages_to(CacheHead head, KeyTile tile) {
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
    UNROLLED(step, SCALE_STEPS) {
      fetched_key_scales[block][step] =
          fetch_key_scale(head, slot_of(key, pages[block]), first_channel_of(step));
    }
  }
}

// Each lane of a row has one place in every run. Where it loads two chunks at once, they are its
// chunks of two runs.
uint chunk_at(uint run, uint place, uint run_chunks, uint load_chunks) {
  return (run / load_chunks * run_chunks + place) * load_chunks + run % load_chunks;
}

void fetch_keys(CacheHead head, KeyTile tile) {
  uint first_load = own_slice() * HEAD_BLOCKS * BLOCK_CHUNKS / KEY_LOAD_CHUNKS +
                    extract_bits(row_of_element(RIGHT_LAYOUT, 0), ~element_row_bits());
  UNROLLED(block, KEY_BLOCKS)
    UNROLLED(column, RIGHT_LANE_COLUMNS) {
      uint in_block = column_of_element(RIGHT_LAYOUT, right_element(0, column));
      Slot slot = own_slot(tile, block, in_block);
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
  if (IS_INT8) fetch_key_scales(head, tile);
}

void fetch_values(CacheHead head, KeyTile tile) {
  uint first_load = own_slice() * VALUE_BLOCKS * BLOCK_CHUNKS / VALUE_LOAD_CHUNKS +
                    extract_bits(column_of_element(RIGHT_LAYOUT, 0), ~element_column_bits());
  UNROLLED(block, KEY_BLOCKS)
    UNROLLED(row, RIGHT_LANE_ROWS) {
      uint in_block = row_of_element(RIGHT_LAYOUT, right_element(row, 0));
      Slot slot = own_slot(tile, block, in_block);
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

Operand operand_at(uvec4 operands, uint channel) {
  return operand_in(operands[channel / 2], channel % 2);
}

// Masking by what lanes can contribute shows the compiler when the result is a constant.
uint left_column_bits(uint element, uint mask) {
  uint lane_bits = ~element_cell(LEFT_LAYOUT, 7) % MATRIX_COLUMNS;
  return extract_bits(lane_cell(LEFT_LAYOUT) & lane_bits, mask) |
         extract_bits(element_cell(LEFT_LAYOUT, element) % MATRIX_COLUMNS, mask);
}

float load_queries(Row row) {
  uvec4 chunks[HEAD_BLOCKS];
  float unit = load_query_chunks(row, chunks);
  uint region = region_of(gl_SubgroupID);
  UNROLLED(block, HEAD_BLOCKS) {
    exchange[region + owned_row() * ROW_PITCH + block * BLOCK_CHUNKS + owned_chunk()] =
        chunks[block];
  }
  subgroupBarrier();
  UNROLLED(block, HEAD_BLOCKS)
    UNROLLED(element, 8) {
      uint chunk = chunk_at(block / KEY_RUN_BLOCKS, left_column_bits(element, ~element_row_bits()),
                            KEY_RUN_CHUNKS, KEY_LOAD_CHUNKS);
      uint channel =
          block % KEY_RUN_BLOCKS * RIGHT_LANE_ROWS + left_column_bits(element, element_row_bits());
      uint vector = region + row_of_element(LEFT_LAYOUT, element) * ROW_PITCH + chunk;
      uint word = exchange[vector][channel / 2];
      queries[block][element] = channel % 2 == 0 ? operand_in(word, 0) : operand_in(word, 1);
    }
  subgroupBarrier();
  return unit;
}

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

float key_scale(uint step, uint block, uint column) {
  float own_scale = widen_element(fetched_key_scales[block][step], FORMAT_F16);
  return subgroupShuffle(own_scale, key_of(0, column));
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
      weighted_values[block] = coopMatMulAdd(weights[key_block], values, weighted_values[block]);
    }
}

// A chunk of the owned row, back in order, from the run of matrices that a subgroup has written.
Chunk read_output_chunk(uint subgroup, uint chunk_in_run) {
  uint column = deposit_bits(chunk_in_run, ~element_column_bits());
  uint start = region_of(subgroup) + owned_row() * 2 * BLOCK_CHUNKS + column / 4;
  float values[8];
  UNROLLED(channel, 8) {
    uint step = deposit_bits(channel % RIGHT_LANE_COLUMNS, element_column_bits());
    uint vector = start + channel / RIGHT_LANE_COLUMNS * SUM_BLOCK_VECTORS + step / 4;
    values[channel] = uintBitsToFloat(exchange[vector][column % 4 + step % 4]);
  }
  return in_cached_order(chunk_of(values));
}

uint same_slice_in(uint team) { return team * CHANNEL_SLICES + own_slice(); }

void store_rows(Work work, Row row) {
  publish_statistics();
  barrier();
  Statistics joined = NO_KEYS;
  UNROLLED(team, TEAMS)
    joined.maximum = max(joined.maximum, owned_statistics(same_slice_in(team)).maximum);
  float team_factors[TEAMS];
  UNROLLED(team, TEAMS) {
    Statistics part = owned_statistics(same_slice_in(team));
    team_factors[team] = relative_weight(part.maximum, joined.maximum);
    joined.sum += part.sum * team_factors[team];
  }
  RowEnding ending = end_row(work, row, joined, gl_SubgroupID == 0 && owned_chunk() == 0);

  [[dont_unroll]] for (uint run = 0; run < VALUE_RUNS; ++run) {
    pop_weighted_values(region_of(gl_SubgroupID), VALUE_RUN_BLOCKS);
    barrier();
    uint first_chunk = own_slice() * VALUE_BLOCKS * BLOCK_CHUNKS;
    [[dont_unroll]] for (uint chunk = own_team() * BLOCK_CHUNKS + owned_chunk();
                         ending.is_stored && chunk < VALUE_RUN_CHUNKS;
                         chunk += TEAMS * BLOCK_CHUNKS) {
      Chunk values = ZERO_CHUNK;
      UNROLLED(team, TEAMS)
        values += read_output_chunk(same_slice_in(team), chunk) * team_factors[team];
      store_values(ending, first_chunk + chunk_at(run, chunk, VALUE_RUN_CHUNKS, VALUE_LOAD_CHUNKS),
                   values * exp2(-WEIGHT_HEADROOM));
    }
    barrier();
  }
}

void start_fetching(CacheHead head, KeyTile tile) {
  if (!is_valid(tile)) return;
  look_up_pages(head, tile);
  turn_pages_to(head, tile);
  fetch_keys(head, tile);
  fetch_values(head, tile);
}

void walk_stretch(Work work, Row row, CacheHead head, KeyWalk walk, ScoreTerms terms) {
  [[dont_unroll]] for (KeyTile tile = first_tile(walk); is_valid(tile); tile = next_tile(tile)) {
    // Registers are refilled as soon as they are free, so that loads are always in flight.
    multiply_keys(false);
    if (is_valid(next_tile(tile))) {
      turn_pages_to(head, next_tile(tile));
      fetch_keys(head, next_tile(tile));
    }
    if (CHANNEL_SLICES > 1) {
      barrier();
      publish_products();
      barrier();
    }
    collect_scores();
    if (MODIFIES_SCORES != 0) modify_scores(terms, tile, first_own_key());
    if (is_on_boundary(tile)) hide_invisible_keys(work, row, tile, first_own_key());
    // Only an int8 cache waits for arithmetic more than for memory.
    if (IS_INT8) {
      raise_and_rescale_if_outgrown();
    } else {
      raise_maxima();
      rescale_values();
    }
    weigh_scores();
    accumulate_values();
    // Under a condition, the fetched values would be copied at once, which waits for them.
    if (!is_valid(next_tile(tile))) break;
    fetch_values(head, next_tile(tile));
  }
}

void main() {
  Work work = find_work();
  Row row = find_row(work, owned_row());
  CacheHead head = find_cache_head(work);
  KeyWalk walk = plan_walk(work);
  if (finish_if_idle(work, walk)) return;
  ScoreTerms terms = score_terms(row);

  start_fetching(head, first_tile(walk));
  start_softmax(load_queries(row));
  [[dont_unroll]] for (;;) {
    walk_stretch(work, row, head, walk, terms);
    if (!continue_walk(work, walk)) break;
    start_fetching(head, first_tile(walk));
  }
  if (!finish_if_misled(work)) store_rows(work, row);
}
