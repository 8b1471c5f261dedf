// Finds the sequences of a packed batch.
#include "untrusted.wgsl"

struct TokenSpan {
  first: u32,
  count: u32,
}

fn start_of(sequence: u32) -> u32 { return load_number(Q_STARTS, call.q_starts, sequence); }

fn is_sound(start: u32, end: u32) -> bool {
  return start <= end && end <= call.batch.tokens && end - start <= call.batch.most_sequence_tokens;
}

// A sequence whose starts are bad has no tokens.
fn packed_span(sequence: u32) -> TokenSpan {
  let start = start_of(sequence);
  let end = start_of(sequence + 1);
  if is_sound(start, end) { return TokenSpan(start, end - start); }
  return TokenSpan();
}

// A search may never meet a bad start, so the first workgroup looks at them all.
fn check_starts(position: vec3u) {
  if !is_given(Q_STARTS) || any(position != vec3u()) { return; }
  for (var sequence = thread; sequence < call.batch.sequences; sequence += WORKGROUP_THREADS) {
    if !is_sound(start_of(sequence), start_of(sequence + 1)) { report(FAULT_Q_START); }
  }
}

// A row of places, such as tiles, laid along the tokens. Each sequence may get a spare one, which
// lets it begin a place of its own.
struct Places {
  rows_per_token: u32,
  rows_per_place: u32,
  spares_per_sequence: u32,
}

const TOKEN_PLACES = Places(1, 1, 0);

fn first_place(places: Places, sequence: u32) -> u32 {
  let start = min(start_of(sequence), call.batch.tokens);
  return start * places.rows_per_token / places.rows_per_place +
         sequence * places.spares_per_sequence;
}

// The last sequence that begins at or before a place, or else the first.
fn sequence_at(places: Places, place: u32) -> u32 {
  var low = 0u;
  var high = call.batch.sequences;
  while high - low > 1 {
    let middle = (low + high) / 2;
    if first_place(places, middle) <= place { low = middle; } else { high = middle; }
  }
  return low;
}
