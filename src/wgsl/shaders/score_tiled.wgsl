// An indexer's scores, with no optional feature.
//
// Grid: x is a tile of TILE_KEYS blocks, y a run of TILE_ROWS tokens, z the sequence. A team of
// CHANNEL_SLICES threads has THREAD_KEYS blocks, and reads their keys straight from memory, once
// for every SCORED_HEADS heads. The queries are in workgroup memory.
// Precision: f32 throughout.
#include "indexer.wgsl"

const TEAMS = WORKGROUP_THREADS / CHANNEL_SLICES;
const THREAD_KEYS = TILE_KEYS / TEAMS;
const FETCHES_IN_FLIGHT = 4 / THREAD_KEYS;
const HEAD_CHUNKS = ROW_PITCH / 2;  // In whole fetches.
const STAGED_ROWS = TILE_ROWS * SCORED_HEADS;

var<workgroup> row_tile: array<vec4f, ROW_TILE_VECTORS>;  // [token][head]
var<workgroup> exchange: array<vec4f, EXCHANGE_VECTORS>;  // [key][token][thread]

alias Products = array<array<vec4f, TILE_ROWS>, THREAD_KEYS>;  // A vector has the heads.

struct ScoringWork {
  sequence: u32,
  queries: Queries,
  first_block: u32,
  first_token: u32,
  end_token: u32,
}

// Unless they have to be written, tokens that see no block of the tile are left out.
fn find_scoring_work(position: vec3u) -> ScoringWork {
  let queries = find_queries(position.z);
  let first_block = position.x * TILE_KEYS;
  var first = i32(position.y * TILE_ROWS);
  var end = min(first + i32(TILE_ROWS), i32(call.sizes.tile_tokens));
  if !has(WRITES_UNSEEN) {
    first = max(first, i32((first_block + 1) * block_size()) - 1 - queries.first_position);
    end = max(min(end, queries.count), first);
  }
  return ScoringWork(position.z, queries, first_block, u32(first), u32(end));
}

fn own_block(work: ScoringWork, key: u32) -> u32 {
  return work.first_block + key * TEAMS + thread / CHANNEL_SLICES;
}

// Rows past the end stand for the last; their scores are dropped.
fn query_address(tensor: TensorView, work: ScoringWork, head: u32, token: u32) -> u32 {
  return row_address(tensor, work.sequence, min(head, call.options.heads - 1),
                     min(work.first_token + token, work.end_token - 1));
}

fn stage_queries(work: ScoringWork, first_head: u32) {
  for (var i = thread; i < STAGED_ROWS * HEAD_CHUNKS; i += WORKGROUP_THREADS) {
    let row = i / HEAD_CHUNKS;
    let address = query_address(call.q, work, first_head + row % SCORED_HEADS, row / SCORED_HEADS);
    let raw =
        fetch_padded_chunk(stored_row(Q, call.q, address, HEAD_DIM), HEAD_CHUNKS, i % HEAD_CHUNKS);
    UNROLLED(half, 2) { row_tile[2 * i + half] = widen(raw, Q_FORMAT)[half]; }
  }
}

fn load_key_chunk(work: ScoringWork, key: u32, chunk: u32) -> Chunk {
  let address =
      row_address(call.k, work.sequence, 0, min(own_block(work, key), call.sizes.blocks - 1));
  return widen(fetch_padded_chunk(stored_row(K, call.k, address, HEAD_DIM), HEAD_CHUNKS, chunk),
               K_FORMAT);
}

fn multiply_keys(work: ScoringWork) -> Products {
  var products: Products;
  for (var first = thread % CHANNEL_SLICES; first < HEAD_CHUNKS;
       first += FETCHES_IN_FLIGHT * CHANNEL_SLICES) {
    var keys: array<array<Chunk, THREAD_KEYS>, FETCHES_IN_FLIGHT>;
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      UNROLLED(key, THREAD_KEYS) {
        keys[i][key] = load_key_chunk(work, key, first + i * CHANNEL_SLICES);
      }
    }
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      UNROLLED(row, STAGED_ROWS) {
        let start = row * ROW_PITCH + 2 * (first + i * CHANNEL_SLICES);
        let query = Chunk(row_tile[start], row_tile[start + 1]);
        UNROLLED(key, THREAD_KEYS) {
          let sum = add_dot(products[key][row / SCORED_HEADS][row % SCORED_HEADS], query[0],
                            keys[i][key][0]);
          products[key][row / SCORED_HEADS][row % SCORED_HEADS] =
              add_dot(sum, query[1], keys[i][key][1]);
        }
      }
    }
  }
  return products;
}

// Gives the first thread of each team the whole products.
fn reduce_channel_slices(products: ptr<function, Products>) {
  UNROLLED(i, THREAD_KEYS * TILE_ROWS) {
    exchange[i * WORKGROUP_THREADS + thread] = (*products)[i / TILE_ROWS][i % TILE_ROWS];
  }
  workgroupBarrier();
  if thread % CHANNEL_SLICES == 0 {
    UNROLLED(i, THREAD_KEYS * TILE_ROWS) {
      UNROLLED(other, CHANNEL_SLICES - 1) {
        (*products)[i / TILE_ROWS][i % TILE_ROWS] +=
            exchange[i * WORKGROUP_THREADS + thread + other + 1];
      }
    }
  }
}

fn weight_of(work: ScoringWork, head: u32, token: u32) -> f32 {
  if is_given(WEIGHTS) {
    return load_float(WEIGHTS, query_address(call.weights, work, head, token));
  }
  return 1;
}

fn store_score(work: ScoringWork, token: u32, block: u32, score: f32) {
  if token >= work.end_token || block >= call.sizes.blocks { return; }
  let is_seen = (block + 1) * block_size() <= seen_tokens(work.queries, token);
  store_u32(scores_ref(), element_address(call.scores, work.sequence, 0, token, block),
            select(MINUS_INFINITY_BITS, bitcast<u32>(score), is_seen));
  // A list of indices could not show it.
  if !has(WRITES_UNSEEN) && is_seen && !is_finite(score) { report(FAULT_SCORE); }
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let work = find_scoring_work(start_thread(index, workgroup));
  if work.first_token == work.end_token { return; }
  var scores: array<array<f32, TILE_ROWS>, THREAD_KEYS>;
  for (var first_head = 0u; first_head < call.options.heads; first_head += SCORED_HEADS) {
    workgroupBarrier();
    stage_queries(work, first_head);
    workgroupBarrier();
    var products = multiply_keys(work);
    if CHANNEL_SLICES > 1 { reduce_channel_slices(&products); }
    UNROLLED(row, STAGED_ROWS) {
      let token = row / SCORED_HEADS;
      let head = row % SCORED_HEADS;
      if first_head + head < call.options.heads {
        let weight = weight_of(work, first_head + head, token);
        UNROLLED(key, THREAD_KEYS) {
          let product = products[key][token][head];
          scores[key][token] += weight * nan_unless_finite(product, max(product, 0));
        }
      }
    }
  }
  if thread % CHANNEL_SLICES != 0 { return; }
  UNROLLED(key, THREAD_KEYS) {
    UNROLLED(token, TILE_ROWS) {
      store_score(work, work.first_token + token, own_block(work, key), scores[key][token]);
    }
  }
}
