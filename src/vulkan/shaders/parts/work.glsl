// Which query rows a workgroup owns. The rows of a group of heads are its tokens times those heads,
// heads fastest, so that the group reads each key once. A group is all the heads of a KV head, or
// one head that has a block layout or a mask of its own. With index lists, each token is padded to
// whole tiles.
//
// Grid: x is the group, y the row tile and key split, z the batch entry. A packed grid has the
// tiles of all entries along y.
#include "memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { AttendParameters call; };

#include "untrusted.glsl"

#include "packed.glsl"

struct Entry {
  uint index;
  uint q_length;
  uint kv_length;
  int query_offset;
  uint first_token;  // In the tensors,
  uint first_key;    // and in packed keys.
  TokenSpan stored;  // Those of its own tokens whose rows this pass stores.
};

bool has_packed_grid() { return IS_RAGGED != 0 && has(HAS_PACKED_GRID); }

// To a pass that skips an entry, all its queries are padding. Those that the short pass has no room
// for are still the long pass's to zero.
void find_ragged_tokens(inout Entry entry) {
  uint end = call.sizes.q_length;
  if (has(HAS_Q_STARTS)) {
    TokenSpan span = packed_span(entry.index);
    entry.first_token = span.first;
    entry.q_length = span.count;
    end = min(end, span.count);
  }
  bool is_short = entry.q_length <= call.batch.short_entry_tokens;
  bool is_skipped = has(is_short ? SKIPS_SHORT_ENTRIES : SKIPS_LONG_ENTRIES);
  uint first = is_skipped ? min(call.batch.short_entry_tokens, end) : 0;
  entry.stored = TokenSpan(first, end - first);
  if (is_skipped) entry.q_length = 0;
}

// Without its keys, which a short kernel is spared the wait for if it has no use for them.
Entry find_queries(uint index) {
  uint tokens = IS_RAGGED != 0 ? call.batch.tokens : call.sizes.q_length;
  Entry entry = Entry(index, tokens, call.sizes.kv_length, 0, 0, 0, TokenSpan(0, tokens));
  if (has(HAS_Q_LENGTHS))
    entry.q_length = load_length(call.q_lengths, index, tokens, FAULT_Q_LENGTH);
  if (IS_RAGGED != 0) find_ragged_tokens(entry);
  return entry;
}

bool are_sound_keys(uint start, uint end) {
  return start <= end && end <= call.packed_keys && end - start <= call.sizes.kv_length;
}

// An entry without queries may have no workgroup, so the first one looks at them all.
void check_key_starts() {
  if (grid_position() != uvec3(0)) return;
  for (uint entry = gl_LocalInvocationIndex; entry < call.batch.entries;
       entry += WORKGROUP_THREADS) {
    uint start = uint(load_number(call.kv_starts, entry));
    if (!are_sound_keys(start, uint(load_number(call.kv_starts, entry + 1))))
      report(FAULT_KV_START);
  }
}

void find_keys(inout Entry entry) {
  if (has(HAS_KV_STARTS)) {
    uint start = uint(load_common_number(call.kv_starts, entry.index));
    uint end = uint(load_common_number(call.kv_starts, entry.index + 1));
    bool is_sound = are_sound_keys(start, end);
    entry.first_key = is_sound ? start : 0;
    entry.kv_length = is_sound ? end - start : 0;
  }
  if (has(HAS_KV_LENGTHS)) {
    entry.kv_length = load_length(call.kv_lengths, entry.index, entry.kv_length, FAULT_KV_LENGTH);
  }
  if (has(HAS_QUERY_OFFSETS)) {
    entry.query_offset = load_clamped(call.query_offsets, entry.index, -MAX_POSITION, MAX_POSITION,
                                      FAULT_QUERY_OFFSET);
  } else if (has(HAS_QUERY_OFFSET)) {
    entry.query_offset = call.options.query_offset;
  } else {
    entry.query_offset = int(entry.kv_length) - int(entry.q_length);
  }
}

struct Work {
  Entry entry;
  uint head_group;
  uint first_row;
  uint split;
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
    index = entry_at(tiles, row_tile);
    uint past_all_rows = divide_up(call.batch.tokens * tiles.rows_per_token, TILE_ROWS);
    row_tile = min(row_tile - first_place(tiles, index), past_all_rows);
  }
  Entry entry = find_queries(index);
  find_keys(entry);
  return Work(entry, position.x, row_tile * TILE_ROWS,
              remainder(position.y, call.sizes.key_splits));
}

// How many of the tile's rows belong to the entry's first `tokens` tokens.
uint rows_before(Work work, uint tokens) {
  uint rows = tokens * call.sizes.group_size.value;
  return min(rows - min(work.first_row, rows), TILE_ROWS);
}

// Those of the tile that are queries, which come first.
uint real_rows(Work work) { return rows_before(work, work.entry.q_length); }

// Up to the last that this pass stores, which may be padding.
uint stored_rows(Work work) {
  TokenSpan stored = work.entry.stored;
  return rows_before(work, stored.count == 0 ? 0 : stored.first + stored.count);
}

// In the tensors. The last query stands in for the rows past it.
uint token_of(Work work, uint row_in_tile) {
  uint token = divide(work.first_row + row_in_tile, call.sizes.group_size);
  return work.entry.first_token + min(token, max(work.entry.q_length, 1) - 1);
}

int position_of(Entry entry, uint token) {
  return entry.query_offset - int(entry.first_token) + int(token);
}

struct Row {
  uint entry;
  uint head;
  uint token;          // Always inside the tensors, so that loads need no test.
  uint partial_token;  // Its place among the partial results.
  int position;        // Among the keys.
  int nearest_key;     // To that position.
  bool exists;         // False where a tile overhangs.
  bool is_padding;
};

// `token` is one of the entry's own.
Row row_of(Entry entry, uint head, uint token) {
  int position = entry.query_offset + int(token);
  uint inside = min(token, max(entry.stored.first + entry.stored.count, 1) - 1);
  return Row(entry.index, head, entry.first_token + inside,
             has(HAS_PACKED_PARTIALS) ? entry.first_token + inside : inside, position,
             max(min(position, int(entry.kv_length) - 1), 0),
             token - entry.stored.first < entry.stored.count, token >= entry.q_length);
}

Row find_row(Work work, uint row_in_tile) {
  uint row = work.first_row + row_in_tile;
  Divisor group_size = call.sizes.group_size;
  uint heads = group_size.value, in_group = remainder(row, group_size);
  if (KEY_WALK != WALK_INDICES)
    return row_of(work.entry, work.head_group * heads + in_group, divide(row, group_size));
  heads = call.lists.group_heads;
  Row found = row_of(work.entry, work.head_group * heads + min(in_group, heads - 1),
                     divide(row, group_size));
  found.exists = found.exists && in_group < heads;
  return found;
}

// These two are for a grid that has tokens along y, and entries along z unless it is packed.
Entry find_queries_at(uvec3 position) {
  return find_queries(has_packed_grid() ? entry_at(TOKEN_PLACES, position.y) : position.z);
}

Row row_at(uvec3 position, Entry entry, uint head) {
  return row_of(entry, head, has_packed_grid() ? position.y - entry.first_token : position.y);
}

Address row_address(TensorView tensor, Row row) {
  return row_address(tensor, row.entry, row.head, row.token);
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

Address mask_row_address(uint entry, uint head, uint token) {
  return row_address(call.mask, remainder(entry, call.masks.entries),
                     remainder(head, call.masks.heads), token);
}

float mask_factor(uint head) {
  if (!has(HAS_MASK_FACTORS)) return 1;
  return load_float(head_address(call.mask_factors, 0, head), call.mask_factors.format);
}

RowFormat query_format() {
  return RowFormat(Q_FORMAT, Q_VECTORIZED != 0, HEAD_DIM, call.q.channel_stride);
}
