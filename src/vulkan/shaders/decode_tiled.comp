// Flash decoding: attention for few query rows, with no matrix units, f16 arithmetic or subgroups.
//
// Grid: x is the KV head, y the tile of TILE_ROWS rows and its key split, z the sequence. The rows
// are tokens times the query heads of the group.
//
// A tile has a key for each thread, which scores it against all rows. For the values, a thread
// takes one chunk (eight channels) of every KEY_LANES-th key. K and V go from memory straight into
// registers, once for all rows.
//
// For each tile, with what each step reads and writes:
//
//   score_tile           S = Q K'      row_tile (q), K  -> scores
//   hide_invisible_keys                scores, the mask -> scores
//   update_softmax       P = exp(S-m)  scores           -> exchange (P), statistics (m, l), O
//   accumulate_values    O += P V      exchange, V      -> weighted_values (O)
//
// At the end, store_rows adds up the threads and writes O / l, or one split's O, m and l.
// Precision: f32 throughout.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/attend.glsl"

const uint HEAD_CHUNKS = (HEAD_DIM + 7) / 8;
const uint REDUCERS = 8;  // Threads that share a row in the first step of a reduction.
const uint FETCHES_IN_FLIGHT = 4;

shared vec4 row_tile[ROW_TILE_VECTORS];        // The queries.
shared float exchange[4 * EXCHANGE_VECTORS];   // [row][thread]: scores, weights, then sums.
shared float reduced[4 * STATISTICS_VECTORS];  // [row][reducer]
shared vec4 value_tile[VALUE_TILE_VECTORS];    // One row's sums from every thread.

ScoreTerms terms[TILE_ROWS];
float scores[TILE_ROWS];
Statistics statistics[TILE_ROWS];  // The sums are this thread's share.
Chunk weighted_values[TILE_ROWS];

uint own_chunk() { return gl_LocalInvocationIndex % VALUE_CHUNKS; }
uint own_key_lane() { return gl_LocalInvocationIndex / VALUE_CHUNKS; }
uint own_place(uint row) { return row * TILE_KEYS + gl_LocalInvocationIndex; }

void stage_queries(Work work) {
  for (uint i = gl_LocalInvocationIndex; i < TILE_ROWS * HEAD_CHUNKS; i += WORKGROUP_THREADS) {
    Address query = row_address(call.q, find_row(work, i / HEAD_CHUNKS));
    Chunk values = load_chunk(query, query_format(), i % HEAD_CHUNKS);
    row_tile[2 * i] = values[0];
    row_tile[2 * i + 1] = values[1];
  }
}

void score_tile(CacheHead head, KeyTile tile) {
  const uint PADDED_CHUNKS =
      (HEAD_CHUNKS + FETCHES_IN_FLIGHT - 1) / FETCHES_IN_FLIGHT * FETCHES_IN_FLIGHT;
  Slot slot = slot_at(head, tile, gl_LocalInvocationIndex);
  vec4 products[TILE_ROWS];
  UNROLLED(row, TILE_ROWS) products[row] = vec4(0);
  [[dont_unroll]] for (uint first = 0; first < HEAD_CHUNKS; first += FETCHES_IN_FLIGHT) {
    RawChunk fetched[FETCHES_IN_FLIGHT];
    UNROLLED(i, FETCHES_IN_FLIGHT)
      fetched[i] = fetch_key_chunk(head, slot, PADDED_CHUNKS * 8, first, i);
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      if (PADDED_CHUNKS == HEAD_CHUNKS || first + i < HEAD_CHUNKS) {
        Chunk channels = widen_cached(fetched[i], K_FORMAT);
        UNROLLED(row, TILE_ROWS)
          UNROLLED(part, 2) {
            products[row] += channels[part] * row_tile[2 * (row * HEAD_CHUNKS + first + i) + part];
          }
      }
    }
  }
  UNROLLED(row, TILE_ROWS) {
    float product = products[row].x + products[row].y + products[row].z + products[row].w;
    scores[row] = scaled_score(product, terms[row], tile, gl_LocalInvocationIndex);
  }
}

void hide_invisible_keys(Work work, KeyTile tile) {
  UNROLLED(row, TILE_ROWS)
    scores[row] = visible_score(scores[row], work, row, tile, gl_LocalInvocationIndex);
}

float combine(float a, float b, bool takes_maximum) { return takes_maximum ? max(a, b) : a + b; }

// Reduces each row of `exchange` to REDUCERS numbers, which read_reduced finishes.
void reduce_rows(bool takes_maximum) {
  barrier();
  uint thread = gl_LocalInvocationIndex;
  if (thread < TILE_ROWS * REDUCERS) {
    uint start = thread / REDUCERS * TILE_KEYS + thread % REDUCERS;
    float value = exchange[start];
    for (uint i = REDUCERS; i < TILE_KEYS; i += REDUCERS)
      value = combine(value, exchange[start + i], takes_maximum);
    reduced[thread] = value;
  }
  barrier();
}

float read_reduced(uint row, bool takes_maximum) {
  float value = reduced[row * REDUCERS];
  UNROLLED(i, REDUCERS - 1) value = combine(value, reduced[row * REDUCERS + i + 1], takes_maximum);
  return value;
}

// Leaves the weights in `exchange`.
void update_softmax() {
  UNROLLED(row, TILE_ROWS) exchange[own_place(row)] = scores[row];
  reduce_rows(true);
  UNROLLED(row, TILE_ROWS) {
    float maximum = max(statistics[row].maximum, read_reduced(row, true));
    float factor = relative_weight(statistics[row].maximum, maximum);
    float weight = relative_weight(scores[row], maximum);
    exchange[own_place(row)] = weight;
    statistics[row] = Statistics(maximum, statistics[row].sum * factor + weight);
    weighted_values[row] *= factor;
  }
  barrier();
}

void accumulate_values(CacheHead head, KeyTile tile) {
  // A tile is summed apart, which limits the rounding error of a long loop.
  Chunk sums[TILE_ROWS];
  UNROLLED(row, TILE_ROWS) sums[row] = ZERO_CHUNK;
  // The threads left over after the last whole key lane have nothing to do.
  uint end = own_key_lane() < KEY_LANES ? own_places(tile) : 0;
  [[dont_unroll]] for (uint first = own_key_lane(); first < end;
                       first += FETCHES_IN_FLIGHT * KEY_LANES) {
    RawChunk fetched[FETCHES_IN_FLIGHT];
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      Slot slot = slot_at(head, tile, first + i * KEY_LANES);
      fetched[i] = fetch_value_chunk(head, slot, VALUE_DIM, own_chunk(), 0);
    }
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      uint key = first + i * KEY_LANES;
      if (key < end) {
        Chunk values = widen_cached(fetched[i], V_FORMAT);
        UNROLLED(row, TILE_ROWS) sums[row] += values * exchange[row * TILE_KEYS + key];
      }
    }
  }
  UNROLLED(row, TILE_ROWS) weighted_values[row] += sums[row];
}

void store_rows(Work work) {
  UNROLLED(row, TILE_ROWS) exchange[own_place(row)] = statistics[row].sum;
  reduce_rows(false);
  [[dont_unroll]] for (uint row = 0; row < TILE_ROWS; ++row) {
    Statistics whole = Statistics(statistics[0].maximum, read_reduced(row, false));
    UNROLLED(part, 2)
      value_tile[part * WORKGROUP_THREADS + gl_LocalInvocationIndex] = weighted_values[0][part];
    // The other rows move up, so that no index into the registers varies.
    UNROLLED(later, TILE_ROWS - 1) {
      statistics[later] = statistics[later + 1];
      weighted_values[later] = weighted_values[later + 1];
    }
    barrier();
    if (own_key_lane() == 0) {
      Chunk values = ZERO_CHUNK;
      for (uint thread = own_chunk(); thread < KEY_LANES * VALUE_CHUNKS; thread += VALUE_CHUNKS) {
        values += Chunk(value_tile[thread], value_tile[WORKGROUP_THREADS + thread]);
      }
      store_values(start_epilogue(work, find_row(work, row), whole, own_chunk() == 0), own_chunk(),
                   values);
    }
    barrier();
  }
}

void main() {
  Work work = find_work();
  CacheHead head = find_cache_head(work);
  KeyIterator iterator = make_key_iterator(work);
  if (exit_if_no_keys(work, iterator)) return;
  stage_queries(work);
  UNROLLED(row, TILE_ROWS) {
    terms[row] = score_terms(find_row(work, row));
    statistics[row] = NO_KEYS;
    weighted_values[row] = ZERO_CHUNK;
  }
  barrier();

  [[dont_unroll]] do {
    [[dont_unroll]] for (KeyTile tile = first_tile(iterator); is_valid(tile);
                         tile = next_tile(tile)) {
      score_tile(head, tile);
      if (is_on_boundary(tile)) hide_invisible_keys(work, tile);
      update_softmax();
      accumulate_values(head, tile);
      barrier();
    }
  } while (advance_segment(work, iterator));
  if (!exit_on_bad_page(work)) store_rows(work);
}
