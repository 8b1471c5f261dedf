// Flash decoding: attention for few query rows, with subgroups but no matrix units.
//
// Grid: x is the KV head, y the tile of TILE_ROWS rows and its key split, z the sequence. The rows
// are tokens times the query heads of the group.
//
// LANE_WIDTH neighbours in a subgroup form a key lane, which has its own keys of each tile and its
// own softmax. For the scores, CHANNEL_SLICES of them share a key. For the values, each has one
// chunk (eight channels) of all the lane's keys. Scores and weights pass by shuffles, so the loop
// has no barrier. K and V go from memory straight into registers, a tile ahead, and once for all
// rows.
//
// For each tile of TILE_KEYS keys, with what each step reads and writes:
//
//   multiply_keys      S = Q K'      queries, fetched_keys  -> scores, over the thread's slice
//   finish_scores                    scores, the mask       -> scores of the thread's key
//   accumulate_values  P = exp(S-m)  scores                 -> rows (m, l)
//                      O += P V      P, fetched_values      -> rows (O)
//
// At the end, store_rows reduces the lanes and writes O / l, or one split's O, m and l. The last
// split of a tile to finish may then do the split-K reduction. Precision: f32 throughout.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/attend.glsl"

const uint HEAD_CHUNKS = (HEAD_DIM + 7) / 8;
const uint KEY_FETCHES = (HEAD_CHUNKS + CHANNEL_SLICES - 1) / CHANNEL_SLICES;
const uint PADDED_CHUNKS = KEY_FETCHES * CHANNEL_SLICES;
const uint LANE_KEYS = LANE_WIDTH / CHANNEL_SLICES;
// At the end, a row takes the chunks of all threads, half by half, and then the lanes' statistics.
const uint REDUCED_ROWS = ROW_TILE_VECTORS / VALUE_PITCH;  // At a time.

shared vec4 row_tile[ROW_TILE_VECTORS];  // The queries, then the lanes' results.
shared uvec4 exchange[EXCHANGE_VECTORS];

RawChunk fetched_keys[KEY_FETCHES];
RawChunk fetched_values[LANE_KEYS];
float scores[TILE_ROWS];
ChunkSums rows[TILE_ROWS];

uint subgroup_major_index() { return gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID; }
uint own_key() { return subgroup_major_index() / CHANNEL_SLICES; }
uint own_slice() { return gl_SubgroupInvocationID % CHANNEL_SLICES; }
uint own_lane() { return subgroup_major_index() / LANE_WIDTH; }
uint own_chunk() { return gl_SubgroupInvocationID % LANE_WIDTH; }

void store_chunk_of_row(RowEpilogue epilogue, uint chunk, Chunk weighted_values) {
  store_values(epilogue, chunk, weighted_values);
}

#include "parts/last_split.glsl"

void fetch_keys(CacheHead head, KeyTile tile) {
  Slot slot = slot_at(head, tile, own_key());
  UNROLLED(i, KEY_FETCHES)
    fetched_keys[i] =
        fetch_key_chunk(head, slot, PADDED_CHUNKS * 8, own_slice(), i * CHANNEL_SLICES);
}

void fetch_values(CacheHead head, KeyTile tile) {
  UNROLLED(i, LANE_KEYS) {
    Slot slot = slot_at(head, tile, own_lane() * LANE_KEYS + i);
    fetched_values[i] = fetch_value_chunk(head, slot, LANE_WIDTH * 8, own_chunk(), 0);
  }
}

void start_fetching(CacheHead head, KeyTile tile) {
  if (!is_valid(tile)) return;
  fetch_keys(head, tile);
  fetch_values(head, tile);
}

void stage_queries(Work work) {
  for (uint i = gl_LocalInvocationIndex; i < TILE_ROWS * PADDED_CHUNKS; i += WORKGROUP_THREADS) {
    Address query = row_address(call.q, find_row(work, i / PADDED_CHUNKS));
    Chunk values =
        widen(fetch_padded_chunk(query, query_format(), PADDED_CHUNKS * 8, i % PADDED_CHUNKS, 0),
              Q_FORMAT);
    UNROLLED(part, 2) row_tile[2 * i + part] = values[part];
  }
  barrier();
}

void multiply_keys() {
  UNROLLED(row, TILE_ROWS) scores[row] = 0;
  UNROLLED(i, KEY_FETCHES) {
    Chunk channels = widen_cached(fetched_keys[i], K_FORMAT);
    UNROLLED(row, TILE_ROWS) {
      uint query = 2 * (row * PADDED_CHUNKS + i * CHANNEL_SLICES + own_slice());
      UNROLLED(part, 2) scores[row] = add_dot(scores[row], channels[part], row_tile[query + part]);
    }
  }
}

#define EACH_DISTANCE(distance, first, end) \
  [[unroll]] for (uint distance = first; distance < (end); distance *= 2)

void finish_scores(Work work, KeyTile tile) {
  UNROLLED(row, TILE_ROWS) {
    EACH_DISTANCE(distance, 1, CHANNEL_SLICES)
    scores[row] += subgroupShuffleXor(scores[row], distance);
    scores[row] = scaled_score(scores[row], score_terms(find_row(work, row)), tile, own_key());
  }
  if (!is_on_boundary(tile)) return;
  UNROLLED(row, TILE_ROWS) scores[row] = visible_score(scores[row], work, row, tile, own_key());
}

void accumulate_values() {
  Chunk values[LANE_KEYS];
  UNROLLED(i, LANE_KEYS) values[i] = widen_cached(fetched_values[i], V_FORMAT);
  uint lane_start = gl_SubgroupInvocationID - own_chunk();
  UNROLLED(row, TILE_ROWS) {
    float maximum = max(rows[row].statistics.maximum, scores[row]);
    EACH_DISTANCE(distance, CHANNEL_SLICES, LANE_WIDTH)
    maximum = max(maximum, subgroupShuffleXor(maximum, distance));
    float own_weight = relative_weight(scores[row], maximum);
    // A tile is summed apart, which limits the rounding error of a long loop.
    float sum = 0;
    Chunk sums = ZERO_CHUNK;
    UNROLLED(i, LANE_KEYS) {
      float weight = subgroupShuffle(own_weight, lane_start + i * CHANNEL_SLICES);
      sum += weight;
      sums += values[i] * weight;
    }
    raise_to(maximum, rows[row]);
    rows[row].statistics.sum += sum;
    rows[row].values += sums;
  }
}

// Shows the first rows, and moves the others up, so that no index into the registers varies.
void publish_rows() {
  UNROLLED(row, TILE_ROWS) {
    uint start = row * VALUE_PITCH;
    if (row >= REDUCED_ROWS) {
      rows[row - min(row, REDUCED_ROWS)] = rows[row];
      continue;
    }
    UNROLLED(part, 2)
      row_tile[start + part * WORKGROUP_THREADS + subgroup_major_index()] = rows[row].values[part];
    if (own_chunk() == 0)
      row_tile[start + 2 * WORKGROUP_THREADS + own_lane()].xy =
          vec2(rows[row].statistics.maximum, rows[row].statistics.sum);
  }
}

ChunkSums reduce_lanes(uint start, uint chunk) {
  uint statistics_at = start + 2 * WORKGROUP_THREADS;
  ChunkSums whole = ChunkSums(NO_KEYS, ZERO_CHUNK);
  UNROLLED(lane, KEY_LANES)
    whole.statistics.maximum = max(whole.statistics.maximum, row_tile[statistics_at + lane].x);
  UNROLLED(lane, KEY_LANES) {
    vec2 statistics = row_tile[statistics_at + lane].xy;
    uint values_at = start + lane * LANE_WIDTH + chunk;
    Chunk values = Chunk(row_tile[values_at], row_tile[values_at + WORKGROUP_THREADS]);
    add_below(ChunkSums(Statistics(statistics.x, statistics.y), values), whole);
  }
  return whole;
}

void store_rows(Work work) {
  [[dont_unroll]] for (uint first = 0; first < TILE_ROWS; first += REDUCED_ROWS) {
    barrier();
    publish_rows();
    barrier();
    uint chunks = min(REDUCED_ROWS, TILE_ROWS - first) * VALUE_CHUNKS;
    [[dont_unroll]] for (uint i = gl_LocalInvocationIndex; i < chunks; i += WORKGROUP_THREADS) {
      uint row = i / VALUE_CHUNKS, chunk = i % VALUE_CHUNKS;
      ChunkSums whole = reduce_lanes(row * VALUE_PITCH, chunk);
      store_values(start_epilogue(work, find_row(work, first + row), whole.statistics, chunk == 0),
                   chunk, whole.values);
    }
  }
}

// The main loop. Registers are refilled as soon as they are free, so that loads are always in
// flight. The fetch after the last tile reads its last key again, which is cheaper than a branch.
void attend_to_segment(Work work, CacheHead head, KeyIterator iterator) {
  [[dont_unroll]] for (KeyTile tile = first_tile(iterator); is_valid(tile);
                       tile = next_tile(tile)) {
    multiply_keys();
    fetch_keys(head, next_tile(tile));
    finish_scores(work, tile);
    accumulate_values();
    fetch_values(head, next_tile(tile));
  }
}

void main() {
  Work work = find_work();
  CacheHead head = find_cache_head(work);
  KeyIterator iterator = make_key_iterator(work);
  if (exit_if_no_keys(work, iterator)) return;

  start_fetching(head, first_tile(iterator));
  stage_queries(work);
  UNROLLED(row, TILE_ROWS) rows[row] = ChunkSums(NO_KEYS, ZERO_CHUNK);
  [[dont_unroll]] for (;;) {
    attend_to_segment(work, head, iterator);
    if (!advance_segment(work, iterator)) break;
    start_fetching(head, first_tile(iterator));
  }
  if (!exit_on_bad_page(work)) store_rows(work);
  reduce_splits_if_last(work);
}
