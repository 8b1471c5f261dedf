// Which sequence a new row belongs to, and where it goes. A row with a bad number goes nowhere.
#include "slots.wgsl"
#include "packed.wgsl"

struct NewRow {
  sequence: u32,
  head: u32,
  token: u32,         // In the tensors.
  table_rows: vec3u,  // For its rotary.
  slot: Slot,
  is_real: bool,
  is_padding: bool,  // It has a place in a padded tensor, but nothing to put there.
}

fn place_row(row: ptr<function, NewRow>, span: TokenSpan) -> bool {
  let sequence = (*row).sequence;
  if !holds(span.count <= call.batch.most_sequence_tokens, FAULT_Q_LENGTH) { return false; }
  let keys = load_number_or(KV_LENGTHS, call.kv_lengths, sequence, span.count);
  if !holds(span.count <= keys && keys <= call.options.most_keys, FAULT_KV_LENGTH) { return false; }
  let position = keys - span.count + (*row).token - span.first;

  // Without positions of its own, a sequence fits the tables as a whole or not at all.
  (*row).table_rows = vec3u(position - call.options.first_table_position);
  var furthest = vec3u(keys - 1 - call.options.first_table_position);
  if is_given(POSITIONS) {
    furthest = load_table_rows(sequence, (*row).token);
    (*row).table_rows = furthest;
  }
  let fits = all(furthest < vec3u(call.options.table_rows));
  if !holds(fits || !is_given(COSINES), FAULT_ROTARY_POSITION) { return false; }

  (*row).slot = find_slot_of(sequence, position);
  return holds(is_in_pool((*row).slot), FAULT_PAGE);
}

// Rows are numbered by token, then head.
fn find_new_row(sequence: u32, place: RowInRun, heads: u32) -> NewRow {
  var row =
      NewRow(sequence, place.number % heads, place.number / heads, vec3u(), Slot(), false, false);
  if !place.is_whole || row.token >= call.batch.tokens { return row; }
  var span = TokenSpan(0, load_number_or(Q_LENGTHS, call.q_lengths, sequence, call.batch.tokens));
  if is_given(Q_STARTS) {
    row.sequence = sequence_at(TOKEN_PLACES, row.token);
    span = packed_span(row.sequence);
  }
  if row.token - span.first < span.count {
    let is_placed = place_row(&row, span);
    row.is_real = is_placed;
  }
  row.is_padding = !is_given(Q_STARTS) && row.token >= span.count;
  return row;
}
