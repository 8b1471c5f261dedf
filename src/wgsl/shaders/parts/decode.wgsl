// Flash decoding: attention for few query rows, without matrices.
//
// Grid: x is the KV head, y the tile of TILE_ROWS rows and its key split, z the sequence. The rows
// are tokens times the query heads of the group.
//
// K and V go from memory straight into registers, a tile ahead, and once for all rows. For the
// scores, CHANNEL_SLICES threads share a key. For the values, a thread has one chunk (eight
// channels) of every KEY_LANES-th key. Each such lane keeps a softmax of its own, which spares the
// loop all reductions. The kernel that includes this says how scores reach the lanes, in
// `thread_number`, `lane_key`, `share_scores` and `lane_softmax`.
//
// For each tile of TILE_KEYS keys, with what each step reads and writes:
//
//   multiply_keys      S = Q K'      row_tile (q), keys -> products
//   share_scores                     products, the mask -> the lane's scores
//   lane_softmax       P = exp(S-m)  the lane's scores  -> weights
//   accumulate_values  O += P V      weights, values    -> rows (O, m, l)
//
// At the end, store_rows reduces the lanes and writes O / l, or one split's O, m and l.
// Precision: f32 throughout.
#include "attend.wgsl"

const HEAD_CHUNKS = (HEAD_DIM + 7) / 8;
const KEY_FETCHES = (HEAD_CHUNKS + CHANNEL_SLICES - 1) / CHANNEL_SLICES;
const PADDED_CHUNKS = KEY_FETCHES * CHANNEL_SLICES;
const VALUE_FETCHES = (TILE_KEYS + KEY_LANES - 1) / KEY_LANES;

// At the end, a row takes the chunks of all lanes, half by half, and then their statistics.
const LANE_THREADS = KEY_LANES * LANE_WIDTH;
const REDUCED_ROWS = ROW_TILE_VECTORS / VALUE_PITCH;  // At a time.

// The queries, then the lanes' results.
var<workgroup> row_tile: array<vec4f, ROW_TILE_VECTORS>;

alias FetchedKeys = array<RawChunk, KEY_FETCHES>;
alias FetchedValues = array<RawChunk, VALUE_FETCHES>;

struct LaneRow {
  statistics: Statistics,
  weighted_values: Chunk,
}

alias Rows = array<LaneRow, TILE_ROWS>;
alias RowNumbers = array<f32, TILE_ROWS>;

struct LaneWeights {
  maximum: f32,  // Of the lane's scores so far, this tile's included.
  of_keys: array<f32, VALUE_FETCHES>,
}

fn key_chunk(fetch: u32) -> u32 { return fetch * CHANNEL_SLICES + thread % CHANNEL_SLICES; }
// Spare threads repeat the last.
fn own_lane() -> u32 { return min(thread / LANE_WIDTH, KEY_LANES - 1); }

fn fetch_keys(work: Work, tile: KeyTile) -> FetchedKeys {
  let key = key_at(work, tile, thread / CHANNEL_SLICES);
  var fetched: FetchedKeys;
  UNROLLED(i, KEY_FETCHES) { fetched[i] = fetch_key_chunk(key, PADDED_CHUNKS, key_chunk(i)); }
  return fetched;
}

fn fetch_values(work: Work, tile: KeyTile) -> FetchedValues {
  var fetched: FetchedValues;
  UNROLLED(i, VALUE_FETCHES) {
    let key = key_at(work, tile, min(lane_key(i), TILE_KEYS - 1));
    fetched[i] = fetch_value_chunk(key, LANE_WIDTH, thread % LANE_WIDTH);
  }
  return fetched;
}

// With the scale, for the reason given in prefill_tiled.
fn stage_queries(work: Work) {
  for (var i = thread; i < TILE_ROWS * PADDED_CHUNKS; i += WORKGROUP_THREADS) {
    let query = query_at(address_of(call.q, find_row(work, i / PADDED_CHUNKS)));
    let values = widen(fetch_padded_chunk(query, PADDED_CHUNKS, i % PADDED_CHUNKS), Q_FORMAT);
    UNROLLED(half, 2) { row_tile[2 * i + half] = values[half] * score_scale(work); }
  }
  workgroupBarrier();
}

// Over this thread's slice of its key.
fn multiply_keys(keys: ptr<function, FetchedKeys>) -> RowNumbers {
  var sums: RowNumbers;
  UNROLLED(i, KEY_FETCHES) {
    let channels = widen_cached((*keys)[i], K_FORMAT);
    UNROLLED(row, TILE_ROWS) {
      let query = 2 * (row * PADDED_CHUNKS + key_chunk(i));
      sums[row] = add_dot(add_dot(sums[row], channels[0], row_tile[query]), channels[1],
                          row_tile[query + 1]);
    }
  }
  return sums;
}

fn finish_score(product: f32, work: Work, tile: KeyTile, row: u32, key: u32) -> f32 {
  var score = nan_unless_finite(product, product);
  if MODIFIES_SCORES != 0 {
    score = modify_score(score, score_terms(find_row(work, row)), readable_key(tile, key));
  }
  if !is_on_boundary(tile) { return score; }
  score = masked(score, dense_mask_row_of(find_row(work, row)), readable_key(tile, key));
  return select(HIDDEN_SCORE, score, sees(row_mask_of(work, row, tile), tile, key));
}

fn accumulate_values(rows: ptr<function, Rows>, fetched: ptr<function, FetchedValues>) {
  var values: array<Chunk, VALUE_FETCHES>;
  UNROLLED(i, VALUE_FETCHES) { values[i] = widen_cached((*fetched)[i], V_FORMAT); }
  UNROLLED(row, TILE_ROWS) {
    let before = (*rows)[row];
    let weights = lane_softmax(row, before.statistics.maximum);
    // A tile is summed apart, which limits the rounding error of a long loop.
    var sum = 0.0;
    var sums = Chunk();
    UNROLLED(i, VALUE_FETCHES) {
      sum += weights.of_keys[i];
      sums = add_weighted(sums, values[i], weights.of_keys[i]);
    }
    let factor = relative_weight(before.statistics.maximum, weights.maximum);
    (*rows)[row] = LaneRow(Statistics(weights.maximum, fma(before.statistics.sum, factor, sum)),
                           add_weighted(sums, before.weighted_values, factor));
  }
}

// Shows the first rows, and moves the others up, so that no index into the registers varies.
fn publish_rows(rows: ptr<function, Rows>) {
  UNROLLED(row, TILE_ROWS) {
    let own = (*rows)[row];
    let start = row * VALUE_PITCH;
    if row >= REDUCED_ROWS {
      (*rows)[row - min(row, REDUCED_ROWS)] = own;
    } else if thread < LANE_THREADS {
      UNROLLED(half, 2) {
        row_tile[start + half * LANE_THREADS + thread] = own.weighted_values[half];
      }
      if thread % LANE_WIDTH == 0 {
        row_tile[start + 2 * LANE_THREADS + own_lane()] =
            vec4f(own.statistics.maximum, own.statistics.sum, 0, 0);
      }
    }
  }
}

fn reduce_lanes(start: u32, chunk: u32) -> LaneRow {
  let statistics_at = start + 2 * LANE_THREADS;
  var whole = LaneRow(NO_KEYS, Chunk());
  UNROLLED(lane, KEY_LANES) {
    whole.statistics.maximum = max(whole.statistics.maximum, row_tile[statistics_at + lane].x);
  }
  UNROLLED(lane, KEY_LANES) {
    let statistics = row_tile[statistics_at + lane];
    let factor = relative_weight(statistics.x, whole.statistics.maximum);
    let values_at = start + lane * LANE_WIDTH + chunk;
    whole.statistics.sum += statistics.y * factor;
    whole.weighted_values =
        add_weighted(whole.weighted_values,
                     Chunk(row_tile[values_at], row_tile[values_at + LANE_THREADS]), factor);
  }
  return whole;
}

fn store_rows(rows: ptr<function, Rows>, work: Work) {
  for (var first = 0u; first < TILE_ROWS; first += REDUCED_ROWS) {
    workgroupBarrier();
    publish_rows(rows);
    workgroupBarrier();
    for (var i = thread; i < min(REDUCED_ROWS, TILE_ROWS - first) * VALUE_CHUNKS;
         i += WORKGROUP_THREADS) {
      let chunk = i % VALUE_CHUNKS;
      let whole = reduce_lanes(i / VALUE_CHUNKS * VALUE_PITCH, chunk);
      let epilogue =
          start_epilogue(work, find_row(work, first + i / VALUE_CHUNKS), whole.statistics,
                         chunk == 0);
      store_values(epilogue, chunk, whole.weighted_values);
    }
  }
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let work = find_work(start_thread(thread_number(index), workgroup));
  var iterator = make_key_iterator(work);
  if exit_if_no_keys(work, iterator) { return; }
  var rows: Rows;
  UNROLLED(row, TILE_ROWS) { rows[row].statistics = NO_KEYS; }

  for (var is_first = true; has_places(iterator); iterator = advance_segment(work, iterator)) {
    var keys = fetch_keys(work, first_tile(iterator));
    var values = fetch_values(work, first_tile(iterator));
    if is_first { stage_queries(work); }
    is_first = false;
    // Registers are refilled as soon as they are free, so that loads are always in flight.
    for (var tile = first_tile(iterator);; tile = next_tile(tile)) {
      let products = multiply_keys(&keys);
      if is_valid(next_tile(tile)) { keys = fetch_keys(work, next_tile(tile)); }
      share_scores(products, work, tile);
      accumulate_values(&rows, &values);
      if !is_valid(next_tile(tile)) { break; }
      values = fetch_values(work, next_tile(tile));
    }
  }
  if !exit_on_bad_page(work) { store_rows(&rows, work); }
}
