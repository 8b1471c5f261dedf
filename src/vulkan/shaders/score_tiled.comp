// An indexer's scores, with no matrix units, f16 arithmetic or subgroups.
//
// Grid: see scoring.glsl; a run is TILE_ROWS tokens. A thread has THREAD_KEYS blocks, and reads
// their keys straight from memory, once for every SCORED_HEADS heads. The queries are in shared
// memory. Precision: f32 throughout.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/scoring.glsl"

const uint THREAD_KEYS = TILE_KEYS / WORKGROUP_THREADS;
const uint FETCHES_IN_FLIGHT = 4 / THREAD_KEYS;
const uint HEAD_CHUNKS = ROW_PITCH / 2;  // In whole fetches.
const uint STAGED_ROWS = TILE_ROWS * SCORED_HEADS;

shared vec4 row_tile[ROW_TILE_VECTORS];  // [token][head]

float scores[THREAD_KEYS][TILE_ROWS];

uint own_block(ScoringWork work, uint key) {
  return work.first_block + key * WORKGROUP_THREADS + gl_LocalInvocationIndex;
}

void stage_queries(ScoringWork work, uint first_head) {
  for (uint i = gl_LocalInvocationIndex; i < STAGED_ROWS * HEAD_CHUNKS; i += WORKGROUP_THREADS) {
    uint row = i / HEAD_CHUNKS, head = min(first_head + row % SCORED_HEADS, call.options.heads - 1);
    Address query = index_query(work, head, work.first_token + row / SCORED_HEADS);
    Chunk values =
        widen(fetch_padded_chunk(query, index_query_format(), HEAD_CHUNKS * 8, i % HEAD_CHUNKS, 0),
              Q_FORMAT);
    UNROLLED(part, 2) row_tile[2 * i + part] = values[part];
  }
}

void add_heads(ScoringWork work, uint first_head) {
  float products[THREAD_KEYS][STAGED_ROWS];
  UNROLLED(key, THREAD_KEYS)
    UNROLLED(row, STAGED_ROWS) products[key][row] = 0;
  [[dont_unroll]] for (uint first = 0; first < HEAD_CHUNKS; first += FETCHES_IN_FLIGHT) {
    Chunk keys[FETCHES_IN_FLIGHT][THREAD_KEYS];
    UNROLLED(i, FETCHES_IN_FLIGHT)
      UNROLLED(key, THREAD_KEYS) {
        keys[i][key] = widen(fetch_padded_chunk(index_key(work, own_block(work, key)),
                                                index_key_format(), HEAD_CHUNKS * 8, first, i),
                             CACHE_FORMAT);
      }
    UNROLLED(i, FETCHES_IN_FLIGHT)
      UNROLLED(row, STAGED_ROWS)
        UNROLLED(part, 2) {
          vec4 query = row_tile[row * ROW_PITCH + 2 * (first + i) + part];
          UNROLLED(key, THREAD_KEYS)
            products[key][row] = add_dot(products[key][row], query, keys[i][key][part]);
        }
  }
  UNROLLED(row, STAGED_ROWS) {
    uint head = first_head + row % SCORED_HEADS, token = row / SCORED_HEADS;
    if (head >= call.options.heads) continue;
    float weight = weight_of(work, head, work.first_token + token);
    UNROLLED(key, THREAD_KEYS) scores[key][token] += weight * max(products[key][row], 0);
  }
}

void main() {
  ScoringWork work = find_scoring_work();
  if (work.first_token == work.end_token) return;
  UNROLLED(key, THREAD_KEYS)
    UNROLLED(token, TILE_ROWS) scores[key][token] = 0;
  [[dont_unroll]] for (uint head = 0; head < call.options.heads; head += SCORED_HEADS) {
    barrier();
    stage_queries(work, head);
    barrier();
    add_heads(work, head);
  }
  UNROLLED(key, THREAD_KEYS)
    UNROLLED(token, TILE_ROWS)
      store_score(work, work.first_token + token, own_block(work, key), scores[key][token]);
}
