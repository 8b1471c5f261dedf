// Which query rows a workgroup owns. The rows of a group of heads are its tokens times those heads,
// heads fastest, so that the group reads each key once. A group is all the heads of a KV head, or
// one head that has a block layout or a mask of its own. With index lists, each token is padded to
// whole tiles.
//
// Grid: x is the group, y the row tile and key split, z the sequence. A packed grid has the
// tiles of all sequences along y.
#include "memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { AttendParameters call; };

#include "untrusted.glsl"

#include "packed.glsl"

struct Sequence {
  uint index;
  uint q_length;
  uint kv_length;
  int query_offset;
  uint first_token;  // In the tensors,
  uint first_key;    // and in packed keys.
  TokenSpan stored;  // Those of its own tokens whose rows this pass stores.
};

bool has_packed_grid() { return IS_RAGGED != 0 && has(HAS_PACKED_GRID); }

// To a pass that skips a sequence, all its queries are padding. Those that the short pass has no
// room for are still the long pass's to zero.
void find_ragged_tokens(inout Sequence sequence) {
  uint end = call.sizes.q_length;
  if (has(HAS_Q_STARTS)) {
    TokenSpan span = packed_span(sequence.index);
    sequence.first_token = span.first;
    sequence.q_length = span.count;
    end = min(end, span.count);
  }
  bool is_short = sequence.q_length <= call.batch.short_sequence_tokens;
  bool is_skipped = has(is_short ? SKIPS_SHORT_SEQUENCES : SKIPS_LONG_SEQUENCES);
  uint first = is_skipped ? min(call.batch.short_sequence_tokens, end) : 0;
  sequence.stored = TokenSpan(first, end - first);
  if (is_skipped) sequence.q_length = 0;
}

// Without its keys, which a short kernel is spared the wait for if it has no use for them.
Sequence find_queries(uint index) {
  uint tokens = IS_RAGGED != 0 ? call.batch.tokens : call.sizes.q_length;
  Sequence sequence = Sequence(index, tokens, call.sizes.kv_length, 0, 0, 0, TokenSpan(0, tokens));
  if (has(HAS_Q_LENGTHS))
    sequence.q_length = load_length(call.q_lengths, index, tokens, FAULT_Q_LENGTH);
  if (IS_RAGGED != 0) find_ragged_tokens(sequence);
  return sequence;
}

bool are_sound_keys(uint start, uint end) {
  return start <= end && end <= call.packed_keys && end - start <= call.sizes.kv_length;
}

// A sequence without queries may have no workgroup, so the first one looks at them all.
void check_key_starts() {
  if (grid_position() != uvec3(0)) return;
  for (uint sequence = gl_LocalInvocationIndex; sequence < call.batch.sequences;
       sequence += WORKGROUP_THREADS) {
    uint start = uint(load_number(call.kv_starts, sequence));
    if (!are_sound_keys(start, uint(load_number(call.kv_starts, sequence + 1))))
      report(FAULT_KV_START);
  }
}

void find_keys(inout Sequence sequence) {
  if (has(HAS_KV_STARTS)) {
    uint start = uint(load_common_number(call.kv_starts, sequence.index));
    uint end = uint(load_common_number(call.kv_starts, sequence.index + 1));
    bool is_sound = are_sound_keys(start, end);
    sequence.first_key = is_sound ? start : 0;
    sequence.kv_length = is_sound ? end - start : 0;
  }
  if (has(HAS_KV_LENGTHS)) {
    sequence.kv_length =
        load_length(call.kv_lengths, sequence.index, sequence.kv_length, FAULT_KV_LENGTH);
  }
  if (has(HAS_QUERY_OFFSETS)) {
    sequence.query_offset = load_clamped(call.query_offsets, sequence.index, -MAX_POSITION,
                                         MAX_POSITION, FAULT_QUERY_OFFSET);
  } else if (has(HAS_QUERY_OFFSET)) {
    sequence.query_offset = call.options.query_offset;
  } else {
    sequence.query_offset = int(sequence.kv_length) - int(sequence.q_length);
  }
}

struct Work {
  Sequence sequence;
  uint head_group;
  uint first_row;
  uint split;
  uint padding;  // To whole vectors. RADV would lay the tiles after parked_work out of alignment.
};

Work find_work() {
  uvec3 position = grid_position();
  // Late rows see the most keys, so they start first.
  uint row_tile = call.sizes.row_tiles - 1 - divide(position.y, call.sizes.key_splits);
  uint index = position.z;
  if (IS_RAGGED != 0 && has(HAS_Q_STARTS)) check_starts();
  if (has(HAS_KV_STARTS)) check_key_starts();
  if (has_packed_grid()) {
    Places tiles = Places(call.sizes.group_size.value, TILE_ROWS, 1);
    index = sequence_at(tiles, row_tile);
    uint past_all_rows = divide_up(call.batch.tokens * tiles.rows_per_token, TILE_ROWS);
    row_tile = min(row_tile - first_place(tiles, index), past_all_rows);
  }
  Sequence sequence = find_queries(index);
  find_keys(sequence);
  return Work(sequence, position.x, row_tile * TILE_ROWS,
              remainder(position.y, call.sizes.key_splits), 0);
}

// How many of the tile's rows belong to the sequence's first `tokens` tokens.
uint rows_before(Work work, uint tokens) {
  uint rows = tokens * call.sizes.group_size.value;
  return min(rows - min(work.first_row, rows), TILE_ROWS);
}

// Those of the tile that are queries, which come first.
uint real_rows(Work work) { return rows_before(work, work.sequence.q_length); }

// Up to the last that this pass stores, which may be padding.
uint stored_rows(Work work) {
  TokenSpan stored = work.sequence.stored;
  return rows_before(work, stored.count == 0 ? 0 : stored.first + stored.count);
}

// In the tensors. The last query stands in for the rows past it.
uint token_of(Work work, uint row_in_tile) {
  uint token = divide(work.first_row + row_in_tile, call.sizes.group_size);
  return work.sequence.first_token + min(token, max(work.sequence.q_length, 1) - 1);
}

int position_of(Sequence sequence, uint token) {
  return sequence.query_offset - int(sequence.first_token) + int(token);
}

struct Row {
  uint sequence;
  uint head;
  uint token;          // Always inside the tensors, so that loads need no test.
  uint partial_token;  // Its place among the partial results.
  int position;        // Among the keys.
  int nearest_key;     // To that position.
  bool exists;         // False where a tile overhangs.
  bool is_padding;
};

// `token` is one of the sequence's own.
Row row_of(Sequence sequence, uint head, uint token) {
  int position = sequence.query_offset + int(token);
  uint inside = min(token, max(sequence.stored.first + sequence.stored.count, 1) - 1);
  return Row(sequence.index, head, sequence.first_token + inside,
             has(HAS_PACKED_PARTIALS) ? sequence.first_token + inside : inside, position,
             max(min(position, int(sequence.kv_length) - 1), 0),
             token - sequence.stored.first < sequence.stored.count, token >= sequence.q_length);
}

Row find_row(Work work, uint row_in_tile) {
  uint row = work.first_row + row_in_tile;
  Divisor group_size = call.sizes.group_size;
  uint heads = group_size.value, in_group = remainder(row, group_size);
  if (KEY_PATTERN != PATTERN_INDICES)
    return row_of(work.sequence, work.head_group * heads + in_group, divide(row, group_size));
  heads = call.lists.group_heads;
  Row found = row_of(work.sequence, work.head_group * heads + min(in_group, heads - 1),
                     divide(row, group_size));
  found.exists = found.exists && in_group < heads;
  return found;
}

// These two are for a grid that has tokens along y, and sequences along z unless it is packed.
Sequence find_queries_at(uvec3 position) {
  return find_queries(has_packed_grid() ? sequence_at(TOKEN_PLACES, position.y) : position.z);
}

Row row_at(uvec3 position, Sequence sequence, uint head) {
  return row_of(sequence, head, has_packed_grid() ? position.y - sequence.first_token : position.y);
}

Address row_address(TensorView tensor, Row row) {
  return row_address(tensor, row.sequence, row.head, row.token);
}

float alibi_slope(Row row) {
  if (!has(HAS_ALIBI)) return 0;
  return nan_unless_finite(
      load_float(row_address(call.alibi_slopes, row), call.alibi_slopes.format));
}

// What all of a row's scores lack, where a KVCache has stored its keys less a centre.
float score_offset(Row row) {
  if (!has(HAS_PRODUCT_OFFSETS)) return 0;
  return call.options.scale * load_float(row_address(call.product_offsets, row), FORMAT_F32);
}

Address mask_row_address(uint sequence, uint head, uint token) {
  return row_address(call.mask, remainder(sequence, call.masks.sequences),
                     remainder(head, call.masks.heads), token);
}

float mask_factor(uint head) {
  if (!has(HAS_MASK_FACTORS)) return 1;
  return load_float(head_address(call.mask_factors, 0, head), call.mask_factors.format);
}

RowFormat query_format() {
  return RowFormat(Q_FORMAT, Q_VECTORIZED != 0, HEAD_DIM, call.q.channel_stride);
}

// On Intel even a uniform number takes one of 128 registers. A main loop that needs its Work only
// in rare branches can read it from here instead.
shared Work parked_work;

void park(Work work) {
  if (gl_LocalInvocationIndex == 0) parked_work = work;
  barrier();
}
