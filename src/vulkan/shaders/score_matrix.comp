// An indexer's scores, on the matrix units.
//
// Grid: see scoring.glsl. A subgroup keeps the keys of KEY_BLOCKS x MATRIX_ROWS blocks in matrices.
// The workgroup stages one head of MATRIX_COLUMNS tokens at a time, while it multiplies the one
// before. Heads are added element by element, so the lane layout does not matter.
// Precision: that of f32. Each row is brought into f16's range by a power of two, and an f32 row is
// then two f16 rows, a high and a low one. Only the product of the two low ones is left out.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/scoring.glsl"

#include "parts/matrix.glsl"
#include "parts/matrix_exchange.glsl"

const uint PADDED_DIM = HEAD_BLOCKS * MATRIX_COLUMNS;
const uint QUERY_PARTS = Q_FORMAT == FORMAT_F32 ? 2 : 1;
const uint KEY_PARTS = K_FORMAT == FORMAT_F32 ? 2 : 1;
const uint ROW_THREADS = WORKGROUP_THREADS / MATRIX_COLUMNS;  // They are in one subgroup.
const uint QUERY_FETCHES = (PADDED_DIM / 8 + ROW_THREADS - 1) / ROW_THREADS;
const uint PART_VECTORS = MATRIX_COLUMNS * ROW_PITCH;

// Both have two sides, one being staged and one being multiplied.
shared uvec4 row_tile[ROW_TILE_VECTORS];       // [side][part][token]
shared float factors[4 * STATISTICS_VECTORS];  // [side][token]: half its weight, times its unit.

LeftMatrix keys[KEY_BLOCKS][KEY_PARTS][HEAD_BLOCKS];
float key_units[KEY_BLOCKS];
RawChunk fetched_queries[QUERY_FETCHES];
float fetched_weight;
SumMatrix scores[KEY_BLOCKS];

// Takes what f16 can hold out of `rest`. It rounds on the bits, because NVIDIA's compiler takes a
// conversion there and back for no change at all. That may turn a NaN into zero, so the last part
// is only converted.
uvec4 take_part(inout Chunk rest, bool is_last) {
  Chunk part = rest;
  UNROLLED(i, is_last ? 0 : 2)
    part[i] = uintBitsToFloat((floatBitsToUint(rest[i]) + 0x1000u) & 0xffffe000u);
  rest -= part;
  return uvec4(packHalf2x16(part[0].xy), packHalf2x16(part[0].zw), packHalf2x16(part[1].xy),
               packHalf2x16(part[1].zw));
}

uint owned_block(ScoringWork work, uint key_block) {
  return work.first_block + (gl_SubgroupID * KEY_BLOCKS + key_block) * MATRIX_ROWS + owned_row();
}

void load_keys(ScoringWork work) {
  UNROLLED(key_block, KEY_BLOCKS) {
    Address key = index_key(work, owned_block(work, key_block));
    Chunk chunks[HEAD_BLOCKS];
    float magnitude = 0;
    UNROLLED(block, HEAD_BLOCKS) {
      chunks[block] = widen(fetch_padded_chunk(key, index_key_format(), PADDED_DIM, owned_chunk(),
                                               block * BLOCK_CHUNKS),
                            K_FORMAT);
      magnitude = largest_magnitude(chunks[block], magnitude);
    }
    if (BLOCK_CHUNKS == 2) magnitude = max(magnitude, subgroupShuffleXor(magnitude, 1));
    key_units[key_block] = unit_for(magnitude);
    UNROLLED(block, HEAD_BLOCKS) {
      Chunk rest = chunks[block] * inverse_of_unit(key_units[key_block]);
      UNROLLED(part, KEY_PARTS) {
        uvec4 operands = take_part(rest, part + 1 == KEY_PARTS);
        keys[key_block][part][block] = left_matrix_of(operands, operands);
      }
    }
  }
}

uint staged_thread() { return gl_SubgroupID * LANES + gl_SubgroupInvocationID; }
uint staged_token() { return staged_thread() / ROW_THREADS; }
uint staged_chunk(uint fetch) { return fetch * ROW_THREADS + staged_thread() % ROW_THREADS; }

void fetch_queries(ScoringWork work, uint head, uint first_token) {
  Address query = index_query(work, head, first_token + staged_token());
  UNROLLED(fetch, QUERY_FETCHES) {
    fetched_queries[fetch] =
        fetch_padded_chunk(query, index_query_format(), QUERY_FETCHES * ROW_THREADS * 8,
                           staged_chunk(0), fetch * ROW_THREADS);
  }
  fetched_weight = half_weight(work, head, first_token + staged_token());
}

uint part_start(uint side, uint part) { return (side * QUERY_PARTS + part) * PART_VECTORS; }

void stage_queries(uint side) {
  float magnitude = 0;
  UNROLLED(fetch, QUERY_FETCHES)
    magnitude = largest_magnitude(widen(fetched_queries[fetch], Q_FORMAT), magnitude);
  UNROLLED(bit, 5) {
    if (1u << bit < ROW_THREADS)
      magnitude = max(magnitude, subgroupShuffleXor(magnitude, 1u << bit));
  }
  float unit = unit_for(magnitude);
  if (staged_chunk(0) == 0) factors[side * MATRIX_COLUMNS + staged_token()] = fetched_weight * unit;
  UNROLLED(fetch, QUERY_FETCHES) {
    Chunk rest = widen(fetched_queries[fetch], Q_FORMAT) * inverse_of_unit(unit);
    UNROLLED(part, QUERY_PARTS) {
      uvec4 operands = take_part(rest, part + 1 == QUERY_PARTS);
      if (staged_chunk(fetch) < PADDED_DIM / 8)
        row_tile[part_start(side, part) + staged_token() * ROW_PITCH + staged_chunk(fetch)] =
            operands;
    }
  }
}

void add_head(uint side) {
  SumMatrix products[KEY_BLOCKS];
  UNROLLED(key_block, KEY_BLOCKS) products[key_block] = SumMatrix(0);
  UNROLLED(block, HEAD_BLOCKS)
    UNROLLED(query_part, QUERY_PARTS) {
      RightMatrix queries;
      coopMatLoad(queries, row_tile, part_start(side, query_part) + block * BLOCK_CHUNKS, ROW_PITCH,
                  COLUMN_MAJOR);
      UNROLLED(key_part, KEY_PARTS) {
        if (query_part + key_part == 2) continue;
        UNROLLED(key_block, KEY_BLOCKS) {
          products[key_block] =
              coopMatMulAdd(keys[key_block][key_part][block], queries, products[key_block]);
        }
      }
    }
  SumMatrix token_factors;
  coopMatLoad(token_factors, factors, side * MATRIX_COLUMNS, 0, ROW_MAJOR);
  UNROLLED(key_block, KEY_BLOCKS)
    UNROLLED(i, 8)
      scores[key_block][i] =
          fma(twice_rectified(products[key_block][i]), token_factors[i], scores[key_block][i]);
}

void store_scores(ScoringWork work, uint first_token) {
  UNROLLED(key_block, KEY_BLOCKS) {
    write_sums(private_block(), scores[key_block]);
    float owned[8] = elements_of(read_private_block() * key_units[key_block]);
    UNROLLED(i, 8)
      store_score(work, first_token + owned_chunk() * 8 + i, owned_block(work, key_block),
                  owned[i]);
  }
}

void main() {
  ScoringWork work = find_scoring_work();
  if (work.first_token == work.end_token) return;
  fetch_queries(work, 0, work.first_token);
  load_keys(work);

  uint side = 0;
  [[dont_unroll]] for (uint token = work.first_token; token < work.end_token;
                       token += MATRIX_COLUMNS) {
    UNROLLED(key_block, KEY_BLOCKS) scores[key_block] = SumMatrix(0);
    [[dont_unroll]] for (uint head = 0; head < call.options.heads; ++head, side ^= 1) {
      stage_queries(side);
      barrier();
      bool is_last = head + 1 == call.options.heads;
      fetch_queries(work, is_last ? 0 : head + 1, is_last ? token + MATRIX_COLUMNS : token);
      add_head(side);
    }
    store_scores(work, token);
  }
}
