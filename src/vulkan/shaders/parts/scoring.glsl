// What both scoring kernels share.
//
// Grid: x is a tile of TILE_KEYS blocks, y a run of tokens, z the sequence.
#include "indexer.glsl"

struct ScoringWork {
  uint sequence;
  Queries queries;
  uint first_block;
  uint first_token;
  uint end_token;
};

// Unless they have to be written, tokens that see no block of the tile are left out.
ScoringWork find_scoring_work() {
  uvec3 position = grid_position();
  Queries queries = find_queries(position.z);
  uint first_block = position.x * TILE_KEYS;
  int first = int(position.y * call.options.run_tokens);
  int end = min(first + int(call.options.run_tokens), int(call.sizes.tile_tokens));
  if (!has(WRITES_UNSEEN)) {
    first = max(first,
                int((first_block + 1) * call.sizes.block_size.value) - 1 - queries.first_position);
    end = max(min(end, queries.count), first);
  }
  return ScoringWork(position.z, queries, first_block, uint(first), uint(end));
}

// Rows past the end stand for the last; their scores are dropped.
Address index_query(ScoringWork work, uint head, uint token) {
  return row_address(call.q, work.sequence, head, min(token, work.end_token - 1));
}

Address index_key(ScoringWork work, uint block) {
  return row_address(call.k, work.sequence, 0, min(block, call.sizes.blocks - 1));
}

RowFormat index_query_format() {
  return RowFormat(Q_FORMAT, Q_VECTORIZED != 0, HEAD_DIM, call.q.channel_stride);
}

RowFormat index_key_format() {
  return RowFormat(K_FORMAT, K_VECTORIZED != 0, HEAD_DIM, call.k.channel_stride);
}

// Twice max(product, 0), but NaN for NaN and -inf, which max would make zero.
float twice_rectified(float product) { return product + abs(product); }

float half_weight(ScoringWork work, uint head, uint token) {
  if (call.weights.format == FORMAT_NONE) return 0.5;
  Address weight = row_address(call.weights, work.sequence, head, min(token, work.end_token - 1));
  return 0.5 * load_float(weight, call.weights.format);
}

void store_score(ScoringWork work, uint token, uint block, float score) {
  if (token >= work.end_token || block >= call.sizes.blocks) return;
  bool is_seen = block < seen_blocks(work.queries, token);
  Word(element_address(call.scores, work.sequence, token, block)).bits =
      floatBitsToUint(is_seen ? score : MINUS_INFINITY);
  // A list of indices could not show it.
  if (all(bvec3(!has(WRITES_UNSEEN), is_seen, !is_finite(score)))) report(FAULT_SCORE);
}
