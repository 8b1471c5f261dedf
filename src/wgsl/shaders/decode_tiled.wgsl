// Attention for few rows, with the keys split over workgroups, and with no optional feature.
//
// Grid: see work.wgsl. K and V go from memory straight into registers, a tile ahead, and once for
// all rows. For the scores, CHANNEL_SLICES threads share a key. For the values, a thread has one
// chunk of every KEY_LANES-th key. Each such lane keeps a softmax of its own, which spares the loop
// all reductions; the lanes are joined at the end.
// Precision: f32 throughout.
#include "attend.wgsl"

const HEAD_CHUNKS = (HEAD_DIM + 7) / 8;
const KEY_FETCHES = (HEAD_CHUNKS + CHANNEL_SLICES - 1) / CHANNEL_SLICES;
const PADDED_CHUNKS = KEY_FETCHES * CHANNEL_SLICES;
const VALUE_FETCHES = (TILE_KEYS + KEY_LANES - 1) / KEY_LANES;
const PRODUCT_PITCH = WORKGROUP_THREADS + 1;

// At the end, a row takes the chunks of all lanes, half by half, and then their statistics.
const LANE_THREADS = KEY_LANES * VALUE_CHUNKS;
const JOINED_ROWS = ROW_TILE_VECTORS / VALUE_PITCH;  // At a time.

// The queries, then the lanes' results.
var<workgroup> row_tile: array<vec4f, ROW_TILE_VECTORS>;
var<workgroup> products: array<f32, 4 * EXCHANGE_VECTORS>;      // [row][thread]
var<workgroup> scores: array<f32, 4 * STATISTICS_VECTORS>;      // [key][row]

alias FetchedKeys = array<RawChunk, KEY_FETCHES>;
alias FetchedValues = array<RawChunk, VALUE_FETCHES>;

struct LaneRow {
  statistics: Statistics,
  weighted_values: Chunk,
}

alias Rows = array<LaneRow, TILE_ROWS>;

fn key_chunk(fetch: u32) -> u32 { return fetch * CHANNEL_SLICES + thread % CHANNEL_SLICES; }
// Spare threads repeat the last.
fn own_lane() -> u32 { return min(thread / VALUE_CHUNKS, KEY_LANES - 1); }
fn lane_key(fetch: u32) -> u32 { return fetch * KEY_LANES + own_lane(); }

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
    fetched[i] = fetch_value_chunk(key, VALUE_CHUNKS, thread % VALUE_CHUNKS);
  }
  return fetched;
}

// With the scale, for the reason given in prefill_tiled.
fn stage_queries(work: Work) {
  for (var i = thread; i < TILE_ROWS * PADDED_CHUNKS; i += WORKGROUP_THREADS) {
    let query = query_at(address_of(call.q, find_row(work, i / PADDED_CHUNKS)));
    let values = widen(fetch_padded_chunk(query, PADDED_CHUNKS, i % PADDED_CHUNKS), Q_FORMAT);
    UNROLLED(half, 2) { row_tile[2 * i + half] = values[half] * call.options.scale; }
  }
  workgroupBarrier();
}

fn multiply_keys(keys: ptr<function, FetchedKeys>) {
  var sums: array<f32, TILE_ROWS>;
  UNROLLED(i, KEY_FETCHES) {
    let channels = widen_cached((*keys)[i]);
    UNROLLED(row, TILE_ROWS) {
      let query = 2 * (row * PADDED_CHUNKS + key_chunk(i));
      sums[row] = add_dot(add_dot(sums[row], channels[0], row_tile[query]), channels[1],
                          row_tile[query + 1]);
    }
  }
  UNROLLED(row, TILE_ROWS) { products[row * PRODUCT_PITCH + thread] = sums[row]; }
}

// Here a thread has one row, and whole keys.
fn finish_scores(work: Work, tile: KeyTile, terms: ScoreTerms) {
  let row = thread % TILE_ROWS;
  UNROLLED(i, (TILE_KEYS * TILE_ROWS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS) {
    let place = tile_chunk(i, TILE_KEYS, TILE_ROWS);
    let key = place.row;
    var score = 0.0;
    UNROLLED(slice, CHANNEL_SLICES) {
      score += products[row * PRODUCT_PITCH + key * CHANNEL_SLICES + slice];
    }
    if MODIFIES_SCORES != 0 { score = modify_score(score, terms, readable_key(tile, key)); }
    if is_on_boundary(tile) && !sees(sight_of(work, row, tile), tile, key) { score = HIDDEN_SCORE; }
    if place.exists { scores[key * TILE_ROWS + row] = score; }
  }
}

fn lane_score(fetch: u32, row: u32) -> f32 {
  let exists = (fetch + 1) * KEY_LANES <= TILE_KEYS || lane_key(fetch) < TILE_KEYS;
  return select(HIDDEN_SCORE, scores[select(0, lane_key(fetch), exists) * TILE_ROWS + row], exists);
}

fn accumulate_values(rows: ptr<function, Rows>, fetched: ptr<function, FetchedValues>) {
  var values: array<Chunk, VALUE_FETCHES>;
  UNROLLED(i, VALUE_FETCHES) { values[i] = widen_cached((*fetched)[i]); }
  UNROLLED(row, TILE_ROWS) {
    let before = (*rows)[row];
    var maximum = before.statistics.maximum;
    UNROLLED(i, VALUE_FETCHES) { maximum = max(maximum, lane_score(i, row)); }
    // A tile is summed apart, or a long walk would round once for every key.
    var sum = 0.0;
    var sums = Chunk();
    UNROLLED(i, VALUE_FETCHES) {
      let weight = relative_weight(lane_score(i, row), maximum);
      sum += weight;
      sums = add_weighted(sums, values[i], weight);
    }
    let factor = relative_weight(before.statistics.maximum, maximum);
    (*rows)[row] = LaneRow(Statistics(maximum, fma(before.statistics.sum, factor, sum)),
                           add_weighted(sums, before.weighted_values, factor));
  }
}

// Shows the first rows, and moves the others up, so that no index into the registers varies.
fn publish_rows(rows: ptr<function, Rows>) {
  UNROLLED(row, TILE_ROWS) {
    let own = (*rows)[row];
    let start = row * VALUE_PITCH;
    if row >= JOINED_ROWS {
      (*rows)[row - min(row, JOINED_ROWS)] = own;
    } else if thread < LANE_THREADS {
      UNROLLED(half, 2) {
        row_tile[start + half * LANE_THREADS + thread] = own.weighted_values[half];
      }
      if thread % VALUE_CHUNKS == 0 {
        row_tile[start + 2 * LANE_THREADS + own_lane()] =
            vec4f(own.statistics.maximum, own.statistics.sum, 0, 0);
      }
    }
  }
}

fn join_lanes(start: u32, chunk: u32) -> LaneRow {
  let statistics_at = start + 2 * LANE_THREADS;
  var whole = LaneRow(NO_KEYS, Chunk());
  UNROLLED(lane, KEY_LANES) {
    whole.statistics.maximum = max(whole.statistics.maximum, row_tile[statistics_at + lane].x);
  }
  UNROLLED(lane, KEY_LANES) {
    let statistics = row_tile[statistics_at + lane];
    let factor = relative_weight(statistics.x, whole.statistics.maximum);
    let values_at = start + lane * VALUE_CHUNKS + chunk;
    whole.statistics.sum += statistics.y * factor;
    whole.weighted_values =
        add_weighted(whole.weighted_values,
                     Chunk(row_tile[values_at], row_tile[values_at + LANE_THREADS]), factor);
  }
  return whole;
}

fn store_rows(rows: ptr<function, Rows>, work: Work) {
  for (var first = 0u; first < TILE_ROWS; first += JOINED_ROWS) {
    workgroupBarrier();
    publish_rows(rows);
    workgroupBarrier();
    for (var i = thread; i < min(JOINED_ROWS, TILE_ROWS - first) * VALUE_CHUNKS;
         i += WORKGROUP_THREADS) {
      let chunk = i % VALUE_CHUNKS;
      let whole = join_lanes(i / VALUE_CHUNKS * VALUE_PITCH, chunk);
      let ending =
          end_row(work, find_row(work, first + i / VALUE_CHUNKS), whole.statistics, chunk == 0);
      store_values(ending, chunk, whole.weighted_values);
    }
  }
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let work = find_work(start_thread(index, workgroup));
  var walk = plan_walk(work);
  if finish_if_idle(work, walk) { return; }
  let terms = score_terms(find_row(work, thread % TILE_ROWS));
  var rows: Rows;
  UNROLLED(row, TILE_ROWS) { rows[row].statistics = NO_KEYS; }

  for (var is_first = true; has_places(walk); walk = continued(work, walk)) {
    var keys = fetch_keys(work, first_tile(walk));
    var values = fetch_values(work, first_tile(walk));
    if is_first { stage_queries(work); }
    is_first = false;
    // Registers are refilled as soon as they are free, so that loads are always in flight.
    for (var tile = first_tile(walk);; tile = next_tile(tile)) {
      multiply_keys(&keys);
      if is_valid(next_tile(tile)) { keys = fetch_keys(work, next_tile(tile)); }
      workgroupBarrier();
      finish_scores(work, tile, terms);
      workgroupBarrier();
      accumulate_values(&rows, &values);
      if !is_valid(next_tile(tile)) { break; }
      values = fetch_values(work, next_tile(tile));
    }
  }
  if !finish_if_misled(work) { store_rows(&rows, work); }
}
