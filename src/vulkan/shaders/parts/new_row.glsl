// Which sequence a new row belongs to, and where it goes. A row with a bad number goes nowhere.
#include "packed.glsl"
#include "slots.glsl"

struct NewRow {
  uint sequence;
  uint head;
  uint token;        // In the tensors.
  uvec3 table_rows;  // For its rotary.
  Slot slot;
  bool is_real;
  bool is_padding;  // It has a place in a padded tensor, but nothing to put there.
};

TokenSpan padded_span(uint sequence) {
  return TokenSpan(
      0, has(HAS_Q_LENGTHS) ? uint(load_number(call.q_lengths, sequence)) : call.batch.tokens);
}

bool place_row(inout NewRow row, TokenSpan span) {
  if (!holds(span.count <= call.batch.most_sequence_tokens, FAULT_Q_LENGTH)) return false;
  uint keys = has(HAS_KV_LENGTHS) ? uint(load_number(call.kv_lengths, row.sequence)) : span.count;
  if (!holds(span.count <= keys && keys <= call.options.most_keys, FAULT_KV_LENGTH)) return false;
  uint position = keys - span.count + row.token - span.first;

  // Without positions of its own, a sequence fits the tables as a whole or not at all.
  row.table_rows = uvec3(position - call.options.first_table_position);
  uvec3 furthest = uvec3(keys - 1 - call.options.first_table_position);
  if (has(HAS_ROTARY_POSITIONS))
    row.table_rows = furthest = load_table_rows(row.sequence, row.token);
  bool fits = all(lessThan(furthest, uvec3(call.options.table_rows)));
  if (!holds(call.cosines.format == FORMAT_NONE || fits, FAULT_ROTARY_POSITION)) return false;

  row.slot = slot_of(position, look_up_page(row.sequence, position));
  return holds(is_in_pool(row.slot.page), FAULT_PAGE);
}

// Rows are numbered by token, then head.
NewRow find_new_row(uint sequence, uint number, Divisor heads, bool has_threads) {
  NewRow row = NewRow(sequence, remainder(number, heads), divide(number, heads), uvec3(0),
                      Slot(0, 0), false, false);
  if (has(HAS_Q_STARTS)) check_starts();
  if (!has_threads || row.token >= call.batch.tokens) return row;
  if (has(HAS_Q_STARTS)) row.sequence = sequence_at(TOKEN_PLACES, row.token);
  TokenSpan span = has(HAS_Q_STARTS) ? packed_span(row.sequence) : padded_span(row.sequence);
  row.is_real = row.token - span.first < span.count && place_row(row, span);
  row.is_padding = !has(HAS_Q_STARTS) && row.token >= span.count;
  return row;
}
