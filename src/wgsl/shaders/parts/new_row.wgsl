// Which entry a new row belongs to, and where it goes. A row with a bad number goes nowhere.
#include "locations.wgsl"
#include "packed.wgsl"

struct NewRow {
  entry: u32,
  head: u32,
  token: u32,      // In the tensors.
  table_row: u32,  // For its rotary.
  location: Location,
  is_real: bool,
  is_padding: bool,  // It has a place in a padded tensor, but nothing to put there.
}

fn place_row(row: ptr<function, NewRow>, span: TokenSpan) -> bool {
  let entry = (*row).entry;
  if !holds(span.count <= call.batch.most_entry_tokens, FAULT_Q_LENGTH) { return false; }
  let keys = load_number_or(KV_LENGTHS, call.kv_lengths, entry, span.count);
  if !holds(span.count <= keys && keys <= call.options.most_keys, FAULT_KV_LENGTH) { return false; }
  let position = keys - span.count + (*row).token - span.first;

  // Without positions of its own, an entry fits the tables as a whole or not at all.
  var turned_to = position;
  var furthest = keys - 1;
  if is_given(POSITIONS) {
    turned_to = load_u32(POSITIONS, row_address(call.positions, entry, 0, (*row).token));
    furthest = turned_to;
  }
  (*row).table_row = turned_to - call.options.first_table_position;
  let fits = furthest - call.options.first_table_position < call.options.table_rows;
  if !holds(fits || !is_given(COSINES), FAULT_ROTARY_POSITION) { return false; }

  (*row).location = look_up(entry, position);
  return holds(is_in_pool((*row).location), FAULT_PAGE);
}

// Rows are numbered by token, then head.
fn find_new_row(entry: u32, place: RowInRun, heads: u32) -> NewRow {
  var row = NewRow(entry, place.number % heads, place.number / heads, 0, Location(), false, false);
  if !place.is_whole || row.token >= call.batch.tokens { return row; }
  var span = TokenSpan(0, load_number_or(Q_LENGTHS, call.q_lengths, entry, call.batch.tokens));
  if is_given(Q_STARTS) {
    row.entry = entry_at(TOKEN_PLACES, row.token);
    span = packed_span(row.entry);
  }
  if row.token - span.first < span.count {
    let is_placed = place_row(&row, span);
    row.is_real = is_placed;
  }
  row.is_padding = !is_given(Q_STARTS) && row.token >= span.count;
  return row;
}
