// Which query rows a workgroup owns. The rows of a group of heads are its tokens times those heads,
// heads fastest, so that the group reads each key once; plan/attention/key_patterns.cpp forms the
// groups.
//
// Grid: x is the group, y the row tile and key split, z the sequence. A packed grid has the
// tiles of all sequences along y.
#include "packed.wgsl"

@group(0) @binding(0) var<uniform> call: AttendParameters;

struct Sequence {
  index: u32,
  q_length: u32,
  kv_length: u32,
  query_offset: i32,
  first_token: u32,   // In the tensors,
  first_key: u32,     // and in packed keys.
  stored: TokenSpan,  // Those of its own tokens whose rows this pass stores.
}

fn has_packed_grid() -> bool { return is_given(Q_STARTS) && has(HAS_PACKED_GRID); }

// Without its keys, which a short kernel is spared the wait for if it has no use for them.
fn find_queries(index: u32) -> Sequence {
  let tokens = select(call.sizes.q_length, call.batch.tokens, IS_RAGGED != 0);
  let q_length = load_length(Q_LENGTHS, call.q_lengths, index, tokens, FAULT_Q_LENGTH);
  var sequence = Sequence(index, q_length, call.sizes.kv_length, 0, 0, 0, TokenSpan(0, tokens));
  if IS_RAGGED == 0 { return sequence; }

  var end = call.sizes.q_length;
  if is_given(Q_STARTS) {
    let span = packed_span(index);
    sequence.first_token = span.first;
    sequence.q_length = span.count;
    end = min(end, span.count);
  }
  // To a pass that skips a sequence, all its queries are padding. Those that the short pass has no
  // room for are still the long pass's to zero.
  let is_short = sequence.q_length <= call.batch.short_sequence_tokens;
  var first = 0u;
  if has(select(SKIPS_LONG_SEQUENCES, SKIPS_SHORT_SEQUENCES, is_short)) {
    first = min(call.batch.short_sequence_tokens, end);
    sequence.q_length = 0;
  }
  sequence.stored = TokenSpan(first, end - first);
  return sequence;
}

// A sequence whose starts are bad has no keys.
fn packed_keys(sequence: u32) -> TokenSpan {
  let start = load_number(KV_STARTS, call.kv_starts, sequence);
  let end = load_number(KV_STARTS, call.kv_starts, sequence + 1);
  let is_sound = start <= end && end <= call.packed_keys && end - start <= call.sizes.kv_length;
  if holds(is_sound, FAULT_KV_START) { return TokenSpan(start, end - start); }
  return TokenSpan();
}

// A sequence without queries may have no workgroup, so the first one looks at them all.
fn check_key_starts(position: vec3u) {
  if !is_given(KV_STARTS) || any(position != vec3u()) { return; }
  for (var sequence = thread; sequence < call.batch.sequences; sequence += WORKGROUP_THREADS) {
    _ = packed_keys(sequence);
  }
}

fn with_keys(queries: Sequence) -> Sequence {
  var sequence = queries;
  if is_given(KV_STARTS) {
    let keys = packed_keys(sequence.index);
    sequence.first_key = keys.first;
    sequence.kv_length = keys.count;
  }
  sequence.kv_length =
      load_length(KV_LENGTHS, call.kv_lengths, sequence.index, sequence.kv_length, FAULT_KV_LENGTH);
  sequence.query_offset = i32(sequence.kv_length) - i32(sequence.q_length);
  if is_given(QUERY_OFFSETS) {
    sequence.query_offset = clamped(load_number(QUERY_OFFSETS, call.query_offsets, sequence.index),
                                 -MAX_POSITION, MAX_POSITION, FAULT_QUERY_OFFSET);
  } else if has(HAS_QUERY_OFFSET) {
    sequence.query_offset = call.options.query_offset;
  }
  return sequence;
}

struct Work {
  sequence: Sequence,
  head_group: u32,
  first_row: u32,
  split: u32,
}

fn key_splits() -> u32 { return call.sizes.key_splits.value; }
fn token_rows() -> u32 { return call.sizes.group_size.value; }

fn work_at(position: vec3u) -> Work {
  // Late rows see the most keys, so they start first.
  var row_tile = call.sizes.row_tiles - 1 - position.y / key_splits();
  var index = position.z;
  if has_packed_grid() {
    let tiles = Places(token_rows(), TILE_ROWS, 1);
    index = sequence_at(tiles, row_tile);
    let past_all_rows = divide_up(call.batch.tokens * token_rows(), TILE_ROWS);
    row_tile = min(row_tile - first_place(tiles, index), past_all_rows);
  }
  return Work(with_keys(find_queries(index)), position.x, row_tile * TILE_ROWS,
              position.y % key_splits());
}

// Those of the tile that are queries, which come first.
fn real_rows(work: Work) -> u32 {
  let rows = work.sequence.q_length * token_rows();
  return min(rows - min(work.first_row, rows), TILE_ROWS);
}

// In the tensors. The last query stands in for the rows past it.
fn token_of(work: Work, row_in_tile: u32) -> u32 {
  let token = (work.first_row + row_in_tile) / token_rows();
  return work.sequence.first_token + min(token, max(work.sequence.q_length, 1) - 1);
}

fn position_of(sequence: Sequence, token: u32) -> i32 {
  return sequence.query_offset - i32(sequence.first_token) + i32(token);
}

struct Row {
  sequence: u32,
  head: u32,
  token: u32,          // Always inside the tensors, so that loads need no test.
  partial_token: u32,  // Its place among the partial results.
  position: i32,       // Among the keys.
  nearest_key: i32,    // To that position.
  exists: bool,        // False where a tile overhangs.
  is_padding: bool,
}

// `token` is one of the sequence's own.
fn row_of(sequence: Sequence, head: u32, token: u32) -> Row {
  let position = sequence.query_offset + i32(token);
  let inside = min(token, max(sequence.stored.first + sequence.stored.count, 1) - 1);
  return Row(sequence.index, head, sequence.first_token + inside,
             inside + select(0, sequence.first_token, has(HAS_PACKED_PARTIALS)), position,
             max(min(position, i32(sequence.kv_length) - 1), 0),
             (token - sequence.stored.first < sequence.stored.count), token >= sequence.q_length);
}

fn find_row(work: Work, row_in_tile: u32) -> Row {
  let token = (work.first_row + row_in_tile) / token_rows();
  let in_group = work.first_row + row_in_tile - token * token_rows();
  if KEY_PATTERN != PATTERN_INDICES {
    return row_of(work.sequence, work.head_group * token_rows() + in_group, token);
  }
  // With index lists, each token is padded to whole tiles.
  let heads = call.lists.group_heads;
  var row = row_of(work.sequence, work.head_group * heads + min(in_group, heads - 1), token);
  row.exists = row.exists && in_group < heads;
  return row;
}

// These two are for a grid that has tokens along y, and sequences along z unless it is packed.
fn find_queries_at(position: vec3u) -> Sequence {
  var index = position.z;
  if has_packed_grid() { index = sequence_at(TOKEN_PLACES, position.y); }
  return find_queries(index);
}

fn row_at(position: vec3u, sequence: Sequence, head: u32) -> Row {
  return row_of(sequence, head, position.y - select(0, sequence.first_token, has_packed_grid()));
}

fn address_of(tensor: TensorView, row: Row) -> u32 {
  return row_address(tensor, row.sequence, row.head, row.token);
}

fn alibi_slope(row: Row) -> f32 {
  if !is_given(ALIBI_SLOPES) { return 0; }
  let slope = load_float(ALIBI_SLOPES, address_of(call.alibi_slopes, row));
  return nan_unless_finite(slope, slope);
}

fn mask_row_address(row: Row) -> u32 {
  return row_address(call.mask, row.sequence % call.masks.sequences.value,
                     row.head % call.masks.heads.value, row.token);
}

// What all of a row's scores lack, where a KVCache has stored its keys less a centre.
fn score_offset(row: Row) -> f32 {
  if !is_given(PRODUCT_OFFSETS) { return 0; }
  return call.options.scale * load_float(PRODUCT_OFFSETS, address_of(call.product_offsets, row));
}

fn mask_factor(row: Row) -> f32 {
  if !is_given(MASK_FACTORS) { return 1; }
  return load_float(MASK_FACTORS, address_of(call.mask_factors, row));
}

fn query_at(address: u32) -> StoredRow { return stored_row(Q, call.q, address, HEAD_DIM); }
