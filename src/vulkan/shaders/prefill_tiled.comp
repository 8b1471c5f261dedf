// Flash attention for many query rows, without matrix units.
//
// Grid: x is the KV head, y the tile of TILE_ROWS rows and its key split, z the sequence. The rows
// are tokens times the query heads of the group.
//
// Threads form a table. Each holds a register tile of the scores (THREAD_ROWS by THREAD_KEYS) and
// every THREAD_COLUMNS-th chunk (eight channels) of its rows' outputs. Both products stream their
// operands through shared memory in small steps, so any head size fits, and fetch one step into
// registers while they multiply the one before. An operand is a 32-bit word of
// WORD_TERMS numbers: one f32, or in the DOT2 flavour two f16 for a packed dot product.
//
// For each tile of TILE_KEYS keys, with what each step reads and writes:
//
//   score_tile           S = Q K'      q, K             -> scores
//   hide_invisible_keys                scores, the mask -> scores
//   update_softmax       P = exp(S-m)  scores           -> scores (P), statistics (m, l), factors
//   accumulate_values    O += P V      scores, V        -> weighted_values (O), times the factors
//
// At the end, store_rows writes O / l, or one split's O, m and l.
// Precision: f32 throughout, except that the DOT2 flavour has f16 operands.
#version 460
#extension GL_GOOGLE_include_directive : require
#define PINS_FETCHES  // Keeps a compiler from moving a fetch down to its first use.
#include "parts/prelude.glsl"

#include "parts/attend.glsl"

#include "parts/tiled_operands.glsl"

const uint THREAD_COLUMNS = CHANNEL_SLICES;
const uint THREADS_DOWN = WORKGROUP_THREADS / THREAD_COLUMNS;
const uint THREAD_ROWS = TILE_ROWS / THREADS_DOWN;
const uint THREAD_KEYS = TILE_KEYS / THREAD_COLUMNS;
const uint ROW_QUADS = (THREAD_ROWS + 3) / 4;

// A step of the scores has some channels of all rows and keys.
const uint STEP_VECTORS = KEY_PITCH - 1;
const uint STEP_CHUNKS = STEP_VECTORS * WORD_TERMS / 2;
const uint HEAD_STEPS = (HEAD_DIM + 8 * STEP_CHUNKS - 1) / (8 * STEP_CHUNKS);
const uint QUERY_FETCHES = (TILE_ROWS * STEP_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const uint KEY_FETCHES = (TILE_KEYS * STEP_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const uint KEYS_AT = TILE_ROWS * KEY_PITCH;

// P V takes a chunk for each column in a step, and ROUND_WORDS words of keys in a round. Each
// thread has KEY_BLOCKS of those words.
const uint VALUE_STEPS = (VALUE_CHUNKS + THREAD_COLUMNS - 1) / THREAD_COLUMNS;
const uint ROUNDS = THREAD_KEYS / (KEY_BLOCKS * WORD_TERMS);
const uint ROUND_WORDS = KEY_BLOCKS * THREAD_COLUMNS;
const uint VALUE_FETCHES =
    (ROUND_WORDS * THREAD_COLUMNS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const uint VALUES_AT = ROUND_WORDS * ROW_PITCH;

// Q and K during Q K'; then the threads' maxima; then P and V. Maxima and P lie as
// [word][line of threads][quad of four rows].
shared uvec4 staged[EXCHANGE_VECTORS];
// With DOT2, the power of two that brings each row of a wider q into f16's range.
shared float query_units[4 * STATISTICS_VECTORS];

Address query_addresses[QUERY_FETCHES];
RawChunk fetched_queries[QUERY_FETCHES];
RawChunk fetched_keys[KEY_FETCHES];
RawChunk fetched_values[VALUE_FETCHES][WORD_TERMS];

float scores[THREAD_ROWS][THREAD_KEYS];
float factors[THREAD_ROWS];          // exp(old m - new m)
Statistics statistics[THREAD_ROWS];  // The sums are this thread's share.
Chunk weighted_values[THREAD_ROWS][VALUE_STEPS];

// Rows and keys are dealt out in turn, so that neighbours read different banks.
uint own_column() { return gl_LocalInvocationIndex % THREAD_COLUMNS; }
uint own_line() { return gl_LocalInvocationIndex / THREAD_COLUMNS; }
uint tile_row(uint row) { return row * THREADS_DOWN + own_line(); }
uint tile_key(uint key) { return key * THREAD_COLUMNS + own_column(); }
uint numbers_at(uint word) { return word * ROW_PITCH + own_line() * ROW_QUADS; }

void find_query_units(Work work) {
  if (!RESCALES_QUERIES) return;
  for (uint row = gl_LocalInvocationIndex; row < TILE_ROWS; row += WORKGROUP_THREADS) {
    Address query = row_address(call.q, find_row(work, row));
    float magnitude = 0;
    for (uint chunk = 0; chunk * 8 < HEAD_DIM; ++chunk)
      magnitude = largest_magnitude(load_chunk(query, query_format(), chunk), magnitude);
    query_units[row] = unit_for(magnitude);
  }
}

float query_unit(uint row) { return RESCALES_QUERIES ? query_units[row] : 1; }

void fetch_step(CacheHead head, KeyTile tile, uint step) {
  const uint PADDED_DIM = HEAD_STEPS * STEP_CHUNKS * 8;
  uint chunk = step * STEP_CHUNKS + gl_LocalInvocationIndex % STEP_CHUNKS;
  UNROLLED(i, QUERY_FETCHES)
    fetched_queries[i] =
        fetch_padded_chunk(query_addresses[i], query_format(), PADDED_DIM, chunk, 0);
  UNROLLED(i, KEY_FETCHES) {
    Slot slot = slot_at(head, tile, tile_chunk(i, TILE_KEYS, STEP_CHUNKS).row);
    fetched_keys[i] = fetch_key_chunk(head, slot, PADDED_DIM, chunk, 0);
  }
}

void stage_channels(uint start, TileChunk place, RawChunk words) {
  uint at = start + place.row * KEY_PITCH + place.chunk;
  staged[at] = words.first;
  if (WORD_TERMS == 1) staged[at + STEP_CHUNKS] = words.second;
}

void stage_step() {
  UNROLLED(i, QUERY_FETCHES) {
    TileChunk place = tile_chunk(i, TILE_ROWS, STEP_CHUNKS);
    if (place.exists)
      stage_channels(0, place, query_words(fetched_queries[i], query_unit(place.row)));
  }
  UNROLLED(i, KEY_FETCHES) {
    TileChunk place = tile_chunk(i, TILE_KEYS, STEP_CHUNKS);
    if (place.exists) stage_channels(KEYS_AT, place, cached_words(fetched_keys[i], K_FORMAT));
  }
}

void add_products(uint vector) {
  uvec4 keys[THREAD_KEYS];
  UNROLLED(key, THREAD_KEYS) keys[key] = staged[KEYS_AT + tile_key(key) * KEY_PITCH + vector];
  UNROLLED(row, THREAD_ROWS) {
    uvec4 query = staged[tile_row(row) * KEY_PITCH + vector];
    UNROLLED(key, THREAD_KEYS)
      UNROLLED(i, 4) scores[row][key] = multiply_add(query[i], keys[key][i], scores[row][key]);
  }
}

void score_tile(Work work, CacheHead head, KeyTile tile) {
  UNROLLED(row, THREAD_ROWS)
    UNROLLED(key, THREAD_KEYS) scores[row][key] = 0;
  [[dont_unroll]] for (uint step = 1; step <= HEAD_STEPS; ++step) {
    barrier();
    stage_step();
    barrier();
    // After its last step come the next tile's keys.
    bool is_last = step == HEAD_STEPS;
    fetch_step(head, is_last ? next_tile(tile) : tile, is_last ? 0 : step);
    [[dont_unroll]] for (uint first = 0; first < STEP_VECTORS; first += UNROLLED_VECTORS)
      UNROLLED(i, UNROLLED_VECTORS) add_products(first + i);
  }
  UNROLLED(row, THREAD_ROWS) {
    ScoreTerms terms = score_terms(find_row(work, tile_row(row)));
    float unit = query_unit(tile_row(row));
    UNROLLED(key, THREAD_KEYS)
      scores[row][key] = scaled_score(scores[row][key] * unit, terms, tile, tile_key(key));
  }
}

// A loop, in which the rows rotate through the first place. Unrolled, it takes many more registers.
void hide_invisible_keys(Work work, KeyTile tile) {
  [[dont_unroll]] for (uint row = 0; row < THREAD_ROWS; ++row) {
    UNROLLED(key, THREAD_KEYS) {
      float score = visible_score(scores[0][key], work, tile_row(row), tile, tile_key(key));
      UNROLLED(later, THREAD_ROWS - 1) scores[later][key] = scores[later + 1][key];
      scores[THREAD_ROWS - 1][key] = score;
    }
  }
}

void stage_row_words(uint word, uint of_rows[THREAD_ROWS]) {
  UNROLLED(quad, ROW_QUADS) {
    uvec4 words;
    UNROLLED(i, 4) words[i] = of_rows[min(4 * quad + i, THREAD_ROWS - 1)];
    staged[numbers_at(word) + quad] = words;
  }
}

// Combines the numbers of all the threads that have these rows.
void across_columns(inout float numbers[THREAD_ROWS], bool takes_maximum) {
  uint words[THREAD_ROWS];
  UNROLLED(row, THREAD_ROWS) words[row] = floatBitsToUint(numbers[row]);
  barrier();
  stage_row_words(own_column(), words);
  barrier();
  UNROLLED(quad, ROW_QUADS) {
    vec4 whole = uintBitsToFloat(staged[numbers_at(0) + quad]);
    UNROLLED(column, THREAD_COLUMNS - 1) {
      vec4 other = uintBitsToFloat(staged[numbers_at(column + 1) + quad]);
      whole = takes_maximum ? max(whole, other) : whole + other;
    }
    UNROLLED(i, 4)
      if (4 * quad + i < THREAD_ROWS) numbers[4 * quad + i] = whole[i];
  }
}

void update_softmax() {
  float maxima[THREAD_ROWS];
  UNROLLED(row, THREAD_ROWS) {
    maxima[row] = statistics[row].maximum;
    UNROLLED(key, THREAD_KEYS) maxima[row] = max(maxima[row], scores[row][key]);
  }
  across_columns(maxima, true);
  UNROLLED(row, THREAD_ROWS) {
    float sum = 0;
    UNROLLED(key, THREAD_KEYS) {
      scores[row][key] = relative_weight(scores[row][key], maxima[row]);
      sum += scores[row][key];
    }
    factors[row] = relative_weight(statistics[row].maximum, maxima[row]);
    statistics[row] = Statistics(maxima[row], fma(statistics[row].sum, factors[row], sum));
  }
}

// `pass` counts the rounds of all steps.
void fetch_values(CacheHead head, KeyTile tile, uint pass) {
  UNROLLED(i, VALUE_FETCHES) {
    TileChunk place = tile_chunk(i, ROUND_WORDS, THREAD_COLUMNS);
    uint block = pass % ROUNDS * KEY_BLOCKS + place.row / THREAD_COLUMNS;
    UNROLLED(term, WORD_TERMS) {
      uint key = (block * WORD_TERMS + term) * THREAD_COLUMNS + place.row % THREAD_COLUMNS;
      fetched_values[i][term] =
          fetch_value_chunk(head, slot_at(head, tile, key), VALUE_STEPS * THREAD_COLUMNS * 8,
                            place.chunk, pass / ROUNDS * THREAD_COLUMNS);
    }
  }
}

// WEIGHT_SCALE lets small weights survive f16. The store undoes it.
void stage_round(uint round) {
  UNROLLED(block, KEY_BLOCKS) {
    uint first = (round * KEY_BLOCKS + block) * WORD_TERMS, words[THREAD_ROWS];
    UNROLLED(row, THREAD_ROWS)
      words[row] = word_of(scores[row][first] * WEIGHT_SCALE,
                           scores[row][first + WORD_TERMS - 1] * WEIGHT_SCALE);
    stage_row_words(tile_key(block), words);
  }
  UNROLLED(i, VALUE_FETCHES) {
    TileChunk place = tile_chunk(i, ROUND_WORDS, THREAD_COLUMNS);
    if (!place.exists) continue;
    RawChunk words = value_words(fetched_values[i][0], fetched_values[i][WORD_TERMS - 1]);
    uint at = VALUES_AT + place.row * VALUE_PITCH + place.chunk;
    staged[at] = words.first;
    staged[at + THREAD_COLUMNS] = words.second;
  }
}

float tile_sums[THREAD_ROWS][8];

void add_values(uint word) {
  uint at = VALUES_AT + word * VALUE_PITCH + own_column();
  uvec4 values[2] = uvec4[](staged[at], staged[at + THREAD_COLUMNS]), weights[ROW_QUADS];
  UNROLLED(quad, ROW_QUADS) weights[quad] = staged[numbers_at(word) + quad];
  UNROLLED(row, THREAD_ROWS)
    UNROLLED(i, 8)
      tile_sums[row][i] =
          multiply_add(weights[row / 4][row % 4], values[i / 4][i % 4], tile_sums[row][i]);
}

void accumulate_values(CacheHead head, KeyTile tile) {
  UNROLLED(step, VALUE_STEPS) {
    // A tile is summed apart, which limits the rounding error of a long loop.
    UNROLLED(row, THREAD_ROWS) tile_sums[row] = elements_of(ZERO_CHUNK);
    UNROLLED(round, ROUNDS) {
      barrier();
      stage_round(round);
      barrier();
      uint next_pass = step * ROUNDS + round + 1;
      if (next_pass < VALUE_STEPS * ROUNDS) fetch_values(head, tile, next_pass);
      [[dont_unroll]] for (uint first = 0; first < ROUND_WORDS; first += UNROLLED_VECTORS)
        UNROLLED(i, UNROLLED_VECTORS) add_values(first + i);
    }
    UNROLLED(row, THREAD_ROWS)
      weighted_values[row][step] =
          weighted_values[row][step] * factors[row] + chunk_of(tile_sums[row]);
  }
}

// Takes the first chunk and moves the others up, so that the stores can be a loop while no index
// into the registers varies.
Chunk pop_weighted_values() {
  Chunk first = weighted_values[0][0];
  UNROLLED(i, THREAD_ROWS * VALUE_STEPS - 1) {
    weighted_values[i / VALUE_STEPS][i % VALUE_STEPS] =
        weighted_values[(i + 1) / VALUE_STEPS][(i + 1) % VALUE_STEPS];
  }
  return first * (1 / WEIGHT_SCALE);
}

void store_rows(Work work) {
  float sums[THREAD_ROWS];
  UNROLLED(row, THREAD_ROWS) sums[row] = statistics[row].sum;
  across_columns(sums, false);
  UNROLLED(row, THREAD_ROWS) statistics[row].sum = sums[row];
  [[dont_unroll]] for (uint row = 0; row < THREAD_ROWS; ++row) {
    RowEpilogue epilogue =
        start_epilogue(work, find_row(work, tile_row(row)), statistics[0], own_column() == 0);
    UNROLLED(later, THREAD_ROWS - 1) statistics[later] = statistics[later + 1];
    [[dont_unroll]] for (uint step = 0; step < VALUE_STEPS; ++step)
      store_values(epilogue, step * THREAD_COLUMNS + own_column(), pop_weighted_values());
  }
}

void main() {
  Work work = find_work();
  CacheHead head = find_cache_head(work);
  KeyIterator iterator = make_key_iterator(work);
  if (exit_if_no_keys(work, iterator)) return;
  park(work);  // In shared memory, which frees its registers.
  find_query_units(work);
  UNROLLED(i, QUERY_FETCHES)
    query_addresses[i] =
        row_address(call.q, find_row(work, tile_chunk(i, TILE_ROWS, STEP_CHUNKS).row));
  UNROLLED(row, THREAD_ROWS) {
    statistics[row] = NO_KEYS;
    UNROLLED(step, VALUE_STEPS) weighted_values[row][step] = ZERO_CHUNK;
  }

  KeyTile tile = first_tile(iterator);
  if (is_valid(tile)) fetch_step(head, tile, 0);
  // One loop over all segments, as Intel's compiler keeps a copy of the outputs for each loop.
  [[dont_unroll]] while (is_valid(tile)) {
    score_tile(parked_work, head, tile);
    if (is_on_boundary(tile)) hide_invisible_keys(parked_work, tile);
    fetch_values(head, tile, 0);
    update_softmax();
    accumulate_values(head, tile);
    if (advance_tile(parked_work, tile)) fetch_step(head, tile, 0);
  }
  if (!exit_on_bad_page(parked_work)) store_rows(parked_work);
}
