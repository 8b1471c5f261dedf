// Flash attention for many query rows, with no optional feature.
//
// Grid: x is the KV head, y the tile of TILE_ROWS rows and its key split, z the sequence. The rows
// are tokens times the query heads of the group.
//
// Threads form a table. Each holds a register tile of the scores (THREAD_ROWS by THREAD_KEYS) and
// every THREAD_COLUMNS-th chunk (eight channels) of its rows' outputs. Both products stream their
// operands through workgroup memory in small steps, so any head size fits, and fetch one step into
// registers while they multiply the one before.
//
// For each tile of TILE_KEYS keys, with what each step reads and writes:
//
//   score_tile           S = Q K'      q, K             -> scores
//   hide_invisible_keys                scores, the mask -> scores
//   update_softmax       P = exp(S-m)  scores           -> scores (P), rows.maxima (m), .sums (l)
//   accumulate_values    O += P V      scores, V        -> rows.weighted_values (O), rescaled
//
// At the end, store_rows writes O / l, or one split's O, m and l. Precision: f32 throughout.
#include "attend.wgsl"

const THREAD_COLUMNS = CHANNEL_SLICES;
const THREADS_DOWN = WORKGROUP_THREADS / THREAD_COLUMNS;
const THREAD_ROWS = TILE_ROWS / THREADS_DOWN;
const THREAD_KEYS = TILE_KEYS / THREAD_COLUMNS;
const ROW_QUADS = (THREAD_ROWS + 3) / 4;

// A step of the scores has some channels of all rows and keys.
const STEP_CHUNKS = KEY_PITCH / 2;
const HEAD_STEPS = (HEAD_DIM + 8 * STEP_CHUNKS - 1) / (8 * STEP_CHUNKS);
const QUERY_FETCHES = (TILE_ROWS * STEP_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const KEY_FETCHES = (TILE_KEYS * STEP_CHUNKS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const KEYS_AT = TILE_ROWS * KEY_PITCH;

// A step of the outputs has a chunk for each column, and takes the keys in rounds. A round has
// KEY_BLOCKS of each thread's.
const VALUE_STEPS = (VALUE_CHUNKS + THREAD_COLUMNS - 1) / THREAD_COLUMNS;
const ROUNDS = THREAD_KEYS / KEY_BLOCKS;
const ROUND_KEYS = KEY_BLOCKS * THREAD_COLUMNS;
const VALUE_FETCHES = (ROUND_KEYS * THREAD_COLUMNS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS;
const VALUES_AT = ROUND_KEYS * ROW_PITCH;

// Queries and keys; then numbers for [key][thread down][quad], and values.
var<workgroup> staged: array<vec4f, EXCHANGE_VECTORS>;

alias RowNumbers = array<vec4f, ROW_QUADS>;  // One for each of the thread's rows.
alias Scores = array<RowNumbers, THREAD_KEYS>;
alias RowChunks = array<Chunk, THREAD_ROWS>;
alias FetchedValues = array<RawChunk, VALUE_FETCHES>;

struct FetchedStep {
  query_addresses: array<u32, QUERY_FETCHES>,
  queries: array<RawChunk, QUERY_FETCHES>,
  keys: array<RawChunk, KEY_FETCHES>,
}

struct Rows {
  maxima: RowNumbers,
  sums: RowNumbers,  // This thread's share.
  weighted_values: array<RowChunks, VALUE_STEPS>,
}

// Rows and keys are dealt out in turn, so that neighbours read different banks.
fn own_column() -> u32 { return thread % THREAD_COLUMNS; }
fn tile_row(row: u32) -> u32 { return row * THREADS_DOWN + thread / THREAD_COLUMNS; }
fn tile_key(key: u32) -> u32 { return key * THREAD_COLUMNS + own_column(); }
fn numbers_at(key: u32) -> u32 { return key * ROW_PITCH + thread / THREAD_COLUMNS * ROW_QUADS; }

// Mesa would unroll a loop with a constant end whole, and spill the loads that it then starts
// early.
fn loop_end(count: u32) -> u32 {
  return count + select(0, call.origin.zero, UNROLLED_VECTORS <= 2);
}

// With zeros past the thread's last row, so that the compiler drops all work on those.
fn stage_numbers(key: u32, quad: u32, numbers: vec4f) {
  let exists = vec4u(0, 1, 2, 3) + 4 * quad < vec4u(THREAD_ROWS);
  staged[numbers_at(key) + quad] = select(vec4f(), numbers, exists);
}

fn stage_chunk(start: u32, half_step: u32, place: TileChunk, values: Chunk) {
  if !place.exists { return; }
  staged[start + place.chunk] = values[0];
  staged[start + place.chunk + half_step] = values[1];
}

fn fetch_step(fetched: ptr<function, FetchedStep>, work: Work, tile: KeyTile, step: u32) {
  const PADDED_CHUNKS = HEAD_STEPS * STEP_CHUNKS;
  let chunk = step * STEP_CHUNKS + thread % STEP_CHUNKS;
  UNROLLED(i, QUERY_FETCHES) {
    (*fetched).queries[i] =
        fetch_padded_chunk(query_at((*fetched).query_addresses[i]), PADDED_CHUNKS, chunk);
  }
  UNROLLED(i, KEY_FETCHES) {
    let key = key_at(work, tile, tile_chunk(i, TILE_KEYS, STEP_CHUNKS).row);
    (*fetched).keys[i] = fetch_key_chunk(key, PADDED_CHUNKS, chunk);
  }
}

// The scale goes into the queries. Applied to the products, it could be fused with the subtraction
// of the maximum, which the largest score would then no longer equal.
fn stage_step(fetched: ptr<function, FetchedStep>, scale: f32) {
  UNROLLED(i, QUERY_FETCHES) {
    let place = tile_chunk(i, TILE_ROWS, STEP_CHUNKS);
    let query = widen((*fetched).queries[i], Q_FORMAT) * scale;
    stage_chunk(place.row * KEY_PITCH, STEP_CHUNKS, place, query);
  }
  UNROLLED(i, KEY_FETCHES) {
    let place = tile_chunk(i, TILE_KEYS, STEP_CHUNKS);
    stage_chunk(KEYS_AT + place.row * KEY_PITCH, STEP_CHUNKS, place,
                widen_cached((*fetched).keys[i], K_FORMAT));
  }
}

fn add_products(scores: ptr<function, Scores>, vector: u32) {
  var keys: array<vec4f, THREAD_KEYS>;
  UNROLLED(key, THREAD_KEYS) { keys[key] = staged[KEYS_AT + tile_key(key) * KEY_PITCH + vector]; }
  UNROLLED(row, THREAD_ROWS) {
    let query = staged[tile_row(row) * KEY_PITCH + vector];
    UNROLLED(key, THREAD_KEYS) {
      (*scores)[key][row / 4][row % 4] =
          add_dot((*scores)[key][row / 4][row % 4], query, keys[key]);
    }
  }
}

fn score_tile(fetched: ptr<function, FetchedStep>, work: Work, tile: KeyTile) -> Scores {
  var scores: Scores;
  for (var step = 1u; step <= HEAD_STEPS; step++) {
    workgroupBarrier();
    stage_step(fetched, score_scale(work));
    workgroupBarrier();
    // After its last step come the next tile's keys.
    let is_last = step == HEAD_STEPS;
    fetch_step(fetched, work,
               KeyTile(tile.iterator, tile.first_place + select(0, TILE_KEYS, is_last)),
               select(step, 0, is_last));
    for (var first = 0u; first < loop_end(2 * STEP_CHUNKS); first += UNROLLED_VECTORS) {
      UNROLLED(i, UNROLLED_VECTORS) { add_products(&scores, first + i); }
    }
  }
  UNROLLED(key, THREAD_KEYS) {
    UNROLLED(quad, ROW_QUADS) {
      scores[key][quad] = nans_unless_finite(scores[key][quad], scores[key][quad]);
    }
  }
  return scores;
}

fn modify_scores(scores: ptr<function, Scores>, work: Work, tile: KeyTile) {
  UNROLLED(row, THREAD_ROWS) {
    let terms = score_terms(find_row(work, tile_row(row)));
    UNROLLED(key, THREAD_KEYS) {
      (*scores)[key][row / 4][row % 4] =
          modify_score((*scores)[key][row / 4][row % 4], terms, readable_key(tile, tile_key(key)));
    }
  }
}

fn hide_invisible_keys(scores: ptr<function, Scores>, work: Work, tile: KeyTile) {
  UNROLLED(row, THREAD_ROWS) {
    let row_mask = row_mask_of(work, tile_row(row), tile);
    let mask = dense_mask_row_of(find_row(work, tile_row(row)));
    UNROLLED(key, THREAD_KEYS) {
      let score = masked((*scores)[key][row / 4][row % 4], mask, readable_key(tile, tile_key(key)));
      (*scores)[key][row / 4][row % 4] =
          select(HIDDEN_SCORE, score, sees(row_mask, tile, tile_key(key)));
    }
  }
}

// Combines the numbers of all the threads that have these rows.
fn across_columns(own: RowNumbers, takes_maximum: bool) -> RowNumbers {
  var numbers = own;
  workgroupBarrier();
  UNROLLED(quad, ROW_QUADS) { stage_numbers(own_column(), quad, numbers[quad]); }
  workgroupBarrier();
  UNROLLED(quad, ROW_QUADS) {
    var whole = staged[numbers_at(0) + quad];
    UNROLLED(column, THREAD_COLUMNS - 1) {
      let other = staged[numbers_at(column + 1) + quad];
      whole = select(whole + other, max(whole, other), takes_maximum);
    }
    numbers[quad] = whole;
  }
  return numbers;
}

// Turns the scores into weights, and returns the factors for what has been summed so far.
fn update_softmax(rows: ptr<function, Rows>, scores: ptr<function, Scores>) -> RowNumbers {
  var maxima = (*rows).maxima;
  UNROLLED(quad, ROW_QUADS) {
    UNROLLED(key, THREAD_KEYS) { maxima[quad] = max(maxima[quad], (*scores)[key][quad]); }
  }
  maxima = across_columns(maxima, true);
  var factors: RowNumbers;
  UNROLLED(quad, ROW_QUADS) {
    factors[quad] = exp2(((*rows).maxima[quad] - maxima[quad]) * LOG2_E);
    var sums = vec4f();
    UNROLLED(key, THREAD_KEYS) {
      (*scores)[key][quad] = exp2(((*scores)[key][quad] - maxima[quad]) * LOG2_E);
      sums += (*scores)[key][quad];
    }
    (*rows).sums[quad] = fma((*rows).sums[quad], factors[quad], sums);
  }
  (*rows).maxima = maxima;
  return factors;
}

// A turn counts the rounds of all steps.
fn fetch_values(work: Work, tile: KeyTile, turn: u32) -> FetchedValues {
  var fetched: FetchedValues;
  UNROLLED(i, VALUE_FETCHES) {
    let place = tile_chunk(i, ROUND_KEYS, THREAD_COLUMNS);
    fetched[i] = fetch_value_chunk(key_at(work, tile, turn % ROUNDS * ROUND_KEYS + place.row),
                                   VALUE_STEPS * THREAD_COLUMNS,
                                   turn / ROUNDS * THREAD_COLUMNS + place.chunk);
  }
  return fetched;
}

fn stage_round(weights: ptr<function, Scores>, values: ptr<function, FetchedValues>, round: u32) {
  UNROLLED(key, KEY_BLOCKS) {
    UNROLLED(quad, ROW_QUADS) {
      stage_numbers(tile_key(key), quad, (*weights)[round * KEY_BLOCKS + key][quad]);
    }
  }
  UNROLLED(i, VALUE_FETCHES) {
    let place = tile_chunk(i, ROUND_KEYS, THREAD_COLUMNS);
    stage_chunk(VALUES_AT + place.row * VALUE_PITCH, THREAD_COLUMNS, place,
                widen_cached((*values)[i], V_FORMAT));
  }
}

fn add_values(sums: ptr<function, RowChunks>, key: u32) {
  let start = VALUES_AT + key * VALUE_PITCH + own_column();
  let values = Chunk(staged[start], staged[start + THREAD_COLUMNS]);
  var weights: RowNumbers;
  UNROLLED(quad, ROW_QUADS) { weights[quad] = staged[numbers_at(key) + quad]; }
  UNROLLED(row, THREAD_ROWS) {
    (*sums)[row] = add_weighted((*sums)[row], values, weights[row / 4][row % 4]);
  }
}

fn accumulate_values(rows: ptr<function, Rows>, scores: ptr<function, Scores>, work: Work,
                     tile: KeyTile) {
  var values = fetch_values(work, tile, 0);
  var factors = update_softmax(rows, scores);
  UNROLLED(step, VALUE_STEPS) {
    // A tile is summed apart, which limits the rounding error of a long loop.
    var sums = RowChunks();
    UNROLLED(round, ROUNDS) {
      workgroupBarrier();
      stage_round(scores, &values, round);
      workgroupBarrier();
      let next_turn = step * ROUNDS + round + 1;
      if next_turn < VALUE_STEPS * ROUNDS { values = fetch_values(work, tile, next_turn); }
      for (var first = 0u; first < loop_end(ROUND_KEYS); first += UNROLLED_VECTORS) {
        UNROLLED(i, UNROLLED_VECTORS) { add_values(&sums, first + i); }
      }
    }
    UNROLLED(row, THREAD_ROWS) {
      (*rows).weighted_values[step][row] =
          add_weighted(sums[row], (*rows).weighted_values[step][row], factors[row / 4][row % 4]);
    }
  }
}

// Moves the later rows up, so that the stores can be a loop while no index into the registers
// varies.
fn drop_first_row(rows: ptr<function, Rows>) {
  UNROLLED(row, THREAD_ROWS - 1) {
    let later = row + 1;
    (*rows).maxima[row / 4][row % 4] = (*rows).maxima[later / 4][later % 4];
    (*rows).sums[row / 4][row % 4] = (*rows).sums[later / 4][later % 4];
    UNROLLED(step, VALUE_STEPS) {
      (*rows).weighted_values[step][row] = (*rows).weighted_values[step][later];
    }
  }
}

fn store_rows(rows: ptr<function, Rows>, work: Work) {
  (*rows).sums = across_columns((*rows).sums, false);
  for (var row = 0u; row < THREAD_ROWS; row++) {
    let statistics = Statistics((*rows).maxima[0].x, (*rows).sums[0].x);
    let epilogue =
        start_epilogue(work, find_row(work, tile_row(row)), statistics, own_column() == 0);
    UNROLLED(step, VALUE_STEPS) {
      store_values(epilogue, step * THREAD_COLUMNS + own_column(),
                   (*rows).weighted_values[step][0]);
    }
    drop_first_row(rows);
  }
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let work = find_work(start_thread(index, workgroup));
  let iterator = make_key_iterator(work);
  if exit_if_no_keys(work, iterator) { return; }
  var fetched: FetchedStep;
  UNROLLED(i, QUERY_FETCHES) {
    fetched.query_addresses[i] =
        address_of(call.q, find_row(work, tile_chunk(i, TILE_ROWS, STEP_CHUNKS).row));
  }
  var rows: Rows;
  UNROLLED(quad, ROW_QUADS) { rows.maxima[quad] = vec4f(LEAST_MAXIMUM); }

  var tile = first_tile(iterator);
  if is_valid(tile) { fetch_step(&fetched, work, tile, 0); }
  // One loop over all segments, as Intel's compiler keeps a copy of the outputs for each loop.
  // Rare branches read the Work from memory, since there even a uniform number takes a register.
  while is_valid(tile) {
    var scores = score_tile(&fetched, work, tile);
    if MODIFIES_SCORES != 0 { modify_scores(&scores, work, tile); }
    if is_on_boundary(tile) { hide_invisible_keys(&scores, common_work, tile); }
    accumulate_values(&rows, &scores, work, tile);
    tile = next_tile(tile);
    if KEY_PATTERN != PATTERN_RANGE && !is_valid(tile) {
      tile = first_tile(advance_segment(workgroupUniformLoad(&common_work), tile.iterator));
      if is_valid(tile) { fetch_step(&fetched, work, tile, 0); }
    }
  }
  let whole_work = workgroupUniformLoad(&common_work);
  if !exit_on_bad_page(whole_work) { store_rows(&rows, whole_work); }
}
