// An indexer's scores, with no matrix units, f16 arithmetic or subgroups.
//
// Grid: see scoring.glsl; a run is TILE_ROWS tokens. A team of CHANNEL_SLICES threads has
// THREAD_KEYS blocks, and reads their keys straight from memory, once for every SCORED_HEADS heads.
// The queries are in shared memory.
// Precision: f32 throughout.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/scoring.glsl"

const uint TEAMS = WORKGROUP_THREADS / CHANNEL_SLICES;
const uint THREAD_KEYS = TILE_KEYS / TEAMS;
const uint FETCHES_IN_FLIGHT = 4 / THREAD_KEYS;
const uint HEAD_CHUNKS = ROW_PITCH / 2;  // In whole fetches.
const uint STAGED_ROWS = TILE_ROWS * SCORED_HEADS;

shared vec4 row_tile[ROW_TILE_VECTORS];       // [token][head]
shared float exchange[4 * EXCHANGE_VECTORS];  // [key][row][thread]

float products[THREAD_KEYS][STAGED_ROWS];
float scores[THREAD_KEYS][TILE_ROWS];

uint own_slice() { return gl_LocalInvocationIndex % CHANNEL_SLICES; }

uint own_block(ScoringWork work, uint key) {
  return work.first_block + key * TEAMS + gl_LocalInvocationIndex / CHANNEL_SLICES;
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

void multiply_keys(ScoringWork work) {
  UNROLLED(key, THREAD_KEYS)
    UNROLLED(row, STAGED_ROWS) products[key][row] = 0;
  [[dont_unroll]] for (uint first = own_slice(); first < HEAD_CHUNKS;
                       first += FETCHES_IN_FLIGHT * CHANNEL_SLICES) {
    Chunk keys[FETCHES_IN_FLIGHT][THREAD_KEYS];
    UNROLLED(i, FETCHES_IN_FLIGHT)
      UNROLLED(key, THREAD_KEYS) {
        keys[i][key] =
            widen(fetch_padded_chunk(index_key(work, own_block(work, key)), index_key_format(),
                                     HEAD_CHUNKS * 8, first, i * CHANNEL_SLICES),
                  K_FORMAT);
      }
    UNROLLED(i, FETCHES_IN_FLIGHT)
      UNROLLED(row, STAGED_ROWS)
        UNROLLED(part, 2) {
          vec4 query = row_tile[row * ROW_PITCH + 2 * (first + i * CHANNEL_SLICES) + part];
          UNROLLED(key, THREAD_KEYS)
            products[key][row] = add_dot(products[key][row], query, keys[i][key][part]);
        }
  }
}

// Gives the first thread of each team the whole products.
void reduce_channel_slices() {
  UNROLLED(i, THREAD_KEYS * STAGED_ROWS)
    exchange[i * WORKGROUP_THREADS + gl_LocalInvocationIndex] =
        products[i / STAGED_ROWS][i % STAGED_ROWS];
  barrier();
  if (own_slice() != 0) return;
  UNROLLED(i, THREAD_KEYS * STAGED_ROWS)
    UNROLLED(other, CHANNEL_SLICES - 1)
      products[i / STAGED_ROWS][i % STAGED_ROWS] +=
          exchange[i * WORKGROUP_THREADS + gl_LocalInvocationIndex + other + 1];
}

void add_heads(ScoringWork work, uint first_head) {
  UNROLLED(row, STAGED_ROWS) {
    uint head = first_head + row % SCORED_HEADS, token = row / SCORED_HEADS;
    if (head >= call.options.heads) continue;
    float weight = half_weight(work, head, work.first_token + token);
    UNROLLED(key, THREAD_KEYS) scores[key][token] += weight * twice_rectified(products[key][row]);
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
    multiply_keys(work);
    if (CHANNEL_SLICES > 1) reduce_channel_slices();
    add_heads(work, head);
  }
  if (own_slice() != 0) return;
  UNROLLED(key, THREAD_KEYS)
    UNROLLED(token, TILE_ROWS)
      store_score(work, work.first_token + token, own_block(work, key), scores[key][token]);
}
