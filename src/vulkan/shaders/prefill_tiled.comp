// Flash attention for many query rows, with no matrix units, f16 arithmetic or subgroups.
//
// Grid: x is the KV head, y the tile of TILE_ROWS rows and its key split, z the sequence. The rows
// are tokens times the query heads of the group.
//
// Threads form a table eight wide. Each holds a register tile of the scores (THREAD_ROWS by
// THREAD_KEYS) and every eighth chunk (eight channels) of its rows' outputs. Both products stream
// their operands through shared memory a few channels at a time, so any head size fits.
//
// For each tile of TILE_KEYS keys, with what each step reads and writes:
//
//   score_tile           S = Q K'      q, K             -> scores
//   hide_invisible_keys                scores, the mask -> scores
//   update_softmax       P = exp(S-m)  scores           -> row_tile (P), statistics (m, l), O
//   accumulate_values    O += P V      row_tile, V      -> weighted_values (O)
//
// At the end, store_rows writes O / l, or one split's O, m and l. Precision: f32 throughout.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/attend.glsl"

const uint THREAD_COLUMNS = 8;
const uint THREADS_DOWN = WORKGROUP_THREADS / THREAD_COLUMNS;
const uint THREAD_ROWS = TILE_ROWS / THREADS_DOWN;
const uint THREAD_KEYS = TILE_KEYS / THREAD_COLUMNS;

const uint STEP_CHUNKS = 4;  // Of Q and K, staged at a time.
const uint HEAD_STEPS = (HEAD_DIM + 8 * STEP_CHUNKS - 1) / (8 * STEP_CHUNKS);
const uint VALUE_STEPS = (VALUE_CHUNKS + THREAD_COLUMNS - 1) / THREAD_COLUMNS;
const uint ROWS_PER_FETCH = WORKGROUP_THREADS / STEP_CHUNKS;
const uint QUERY_FETCHES = (TILE_ROWS + ROWS_PER_FETCH - 1) / ROWS_PER_FETCH;

shared vec4 row_tile[ROW_TILE_VECTORS];  // Queries, then weights.
shared vec4 key_tile[KEY_TILE_VECTORS];  // Keys, then values.
shared float exchange[4 * EXCHANGE_VECTORS];

Address staged_queries[QUERY_FETCHES];
ScoreTerms terms[THREAD_ROWS];
float scores[THREAD_ROWS][THREAD_KEYS];
Statistics statistics[THREAD_ROWS];  // The sums are this thread's share.
Chunk weighted_values[THREAD_ROWS][VALUE_STEPS];

// Rows and keys are dealt out in turn, so that neighbours read different banks.
uint own_column() { return gl_LocalInvocationIndex % THREAD_COLUMNS; }
uint tile_row(uint row) { return row * THREADS_DOWN + gl_LocalInvocationIndex / THREAD_COLUMNS; }
uint tile_key(uint column, uint key) { return key * THREAD_COLUMNS + column; }
uint staged_row(uint fetch) {
  return fetch * ROWS_PER_FETCH + gl_LocalInvocationIndex / STEP_CHUNKS;
}

void stage_queries_and_keys(CacheHead head, KeyTile tile, uint step) {
  const uint PADDED_DIM = HEAD_STEPS * STEP_CHUNKS * 8;
  uint in_step = gl_LocalInvocationIndex % STEP_CHUNKS, chunk = step * STEP_CHUNKS + in_step;
  UNROLLED(fetch, QUERY_FETCHES) {
    if (staged_row(fetch) < TILE_ROWS) {
      RawChunk raw =
          fetch_padded_chunk(staged_queries[fetch], query_format(), PADDED_DIM, chunk, 0);
      Chunk query = widen(raw, Q_FORMAT);
      UNROLLED(i, 2) row_tile[staged_row(fetch) * ROW_PITCH + 2 * in_step + i] = query[i];
    }
  }
  UNROLLED(fetch, (TILE_KEYS + ROWS_PER_FETCH - 1) / ROWS_PER_FETCH) {
    uint key = staged_row(fetch);
    if (key < TILE_KEYS) {
      Slot slot = locate(head, readable_key(tile, key));
      Chunk values = widen_cached(fetch_key_chunk(head, slot, PADDED_DIM, chunk, 0), K_FORMAT);
      UNROLLED(i, 2) key_tile[key * KEY_PITCH + 2 * in_step + i] = values[i];
    }
  }
}

void score_tile(CacheHead head, KeyTile tile) {
  UNROLLED(row, THREAD_ROWS)
    UNROLLED(key, THREAD_KEYS) scores[row][key] = 0;
  [[dont_unroll]] for (uint step = 0; step < HEAD_STEPS; ++step) {
    barrier();
    stage_queries_and_keys(head, tile, step);
    barrier();
    [[dont_unroll]] for (uint vector = 0; vector < 2 * STEP_CHUNKS; ++vector) {
      vec4 queries[THREAD_ROWS];
      UNROLLED(row, THREAD_ROWS) queries[row] = row_tile[tile_row(row) * ROW_PITCH + vector];
      UNROLLED(key, THREAD_KEYS) {
        vec4 channels = key_tile[tile_key(own_column(), key) * KEY_PITCH + vector];
        UNROLLED(row, THREAD_ROWS)
          scores[row][key] = add_dot(scores[row][key], queries[row], channels);
      }
    }
  }
  UNROLLED(row, THREAD_ROWS)
    UNROLLED(key, THREAD_KEYS) {
      scores[row][key] =
          scaled_score(scores[row][key], terms[row], tile, tile_key(own_column(), key));
    }
}

void hide_invisible_keys(Work work, KeyTile tile) {
  UNROLLED(row, THREAD_ROWS) {
    Row own = find_row(work, tile_row(row));
    RowMask row_mask = row_mask_of(work, tile_row(row), own.token, tile);
    DenseMaskRow mask = dense_mask_row_of(own.sequence, own.head, own.token);
    UNROLLED(key, THREAD_KEYS) {
      uint in_tile = tile_key(own_column(), key);
      if (IS_MASKED) scores[row][key] = masked(scores[row][key], mask, readable_key(tile, in_tile));
      if (!sees(row_mask, tile, in_tile)) scores[row][key] = MINUS_INFINITY;
    }
  }
}

// Leaves the weights in row_tile, each thread's in vectors of its own.
void update_softmax() {
  UNROLLED(row, THREAD_ROWS) {
    float maximum = statistics[row].maximum;
    UNROLLED(key, THREAD_KEYS) maximum = max(maximum, scores[row][key]);
    exchange[tile_row(row) * THREAD_COLUMNS + own_column()] = maximum;
  }
  barrier();
  UNROLLED(row, THREAD_ROWS) {
    float maximum = LOWEST_FLOAT;
    UNROLLED(column, THREAD_COLUMNS)
      maximum = max(maximum, exchange[tile_row(row) * THREAD_COLUMNS + column]);
    float factor = relative_weight(statistics[row].maximum, maximum), sum = 0;
    UNROLLED(quad, THREAD_KEYS / 4) {
      vec4 weights = vec4(relative_weight(scores[row][4 * quad], maximum),
                          relative_weight(scores[row][4 * quad + 1], maximum),
                          relative_weight(scores[row][4 * quad + 2], maximum),
                          relative_weight(scores[row][4 * quad + 3], maximum));
      sum += weights.x + weights.y + weights.z + weights.w;
      row_tile[tile_row(row) * ROW_PITCH + quad * THREAD_COLUMNS + own_column()] = weights;
    }
    statistics[row] = Statistics(maximum, statistics[row].sum * factor + sum);
    UNROLLED(step, VALUE_STEPS) weighted_values[row][step] *= factor;
  }
}

void stage_values(CacheHead head, KeyTile tile, uint step) {
  UNROLLED(fetch, TILE_KEYS / THREADS_DOWN) {
    uint key = tile_row(fetch);
    Slot slot = locate(head, readable_key(tile, key));
    Chunk values = widen_cached(fetch_value_chunk(head, slot, VALUE_STEPS * THREAD_COLUMNS * 8,
                                                  own_column(), step * THREAD_COLUMNS),
                                V_FORMAT);
    UNROLLED(i, 2) key_tile[key * VALUE_PITCH + i * THREAD_COLUMNS + own_column()] = values[i];
  }
}

void accumulate_values(CacheHead head, KeyTile tile) {
  UNROLLED(step, VALUE_STEPS) {
    if (step > 0) barrier();
    stage_values(head, tile, step);
    barrier();
    // A tile is summed apart, or a long loop would round once for every key.
    Chunk sums[THREAD_ROWS];
    UNROLLED(row, THREAD_ROWS) sums[row] = ZERO_CHUNK;
    [[dont_unroll]] for (uint vector = 0; vector < TILE_KEYS / 4; ++vector) {
      vec4 weights[THREAD_ROWS];
      UNROLLED(row, THREAD_ROWS) weights[row] = row_tile[tile_row(row) * ROW_PITCH + vector];
      UNROLLED(i, 4) {
        uint key = tile_key(vector % THREAD_COLUMNS, vector / THREAD_COLUMNS * 4 + i);
        uint start = key * VALUE_PITCH + own_column();
        Chunk values = Chunk(key_tile[start], key_tile[start + THREAD_COLUMNS]);
        UNROLLED(row, THREAD_ROWS) sums[row] += values * weights[row][i];
      }
    }
    UNROLLED(row, THREAD_ROWS) weighted_values[row][step] += sums[row];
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
  return first;
}

void store_rows(Work work) {
  barrier();
  UNROLLED(row, THREAD_ROWS) {
    row_tile[tile_row(row) * ROW_PITCH + own_column()] =
        vec4(statistics[row].maximum, statistics[row].sum, 0, 0);
  }
  barrier();
  [[dont_unroll]] for (uint row = 0; row < THREAD_ROWS; ++row) {
    uint start = tile_row(row) * ROW_PITCH;
    Statistics whole = Statistics(row_tile[start].x, 0.0);
    UNROLLED(column, THREAD_COLUMNS) whole.sum += row_tile[start + column].y;
    RowEpilogue epilogue =
        start_epilogue(work, find_row(work, tile_row(row)), whole, own_column() == 0);
    [[dont_unroll]] for (uint step = 0; step < VALUE_STEPS; ++step) {
      store_values(epilogue, step * THREAD_COLUMNS + own_column(), pop_weighted_values());
    }
  }
}

void main() {
  Work work = find_work();
  CacheHead head = find_cache_head(work);
  KeyIterator iterator = make_key_iterator(work);
  if (exit_if_no_keys(work, iterator)) return;
  UNROLLED(fetch, QUERY_FETCHES)
    staged_queries[fetch] = row_address(call.q, find_row(work, staged_row(fetch)));
  UNROLLED(row, THREAD_ROWS) {
    terms[row] = score_terms(find_row(work, tile_row(row)));
    statistics[row] = NO_KEYS;
    UNROLLED(step, VALUE_STEPS) weighted_values[row][step] = ZERO_CHUNK;
  }

  [[dont_unroll]] do {
    [[dont_unroll]] for (KeyTile tile = first_tile(iterator); is_valid(tile);
                         tile = next_tile(tile)) {
      score_tile(head, tile);
      if (is_on_boundary(tile)) hide_invisible_keys(work, tile);
      update_softmax();
      accumulate_values(head, tile);
    }
  } while (advance_segment(work, iterator));
  if (!exit_on_bad_page(work)) store_rows(work);
}
