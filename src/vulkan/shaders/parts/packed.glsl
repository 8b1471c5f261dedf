// Finds the sequences of a packed batch.

struct TokenSpan {
  uint first;
  uint count;
};

bool is_sound(uint start, uint end) {
  return start <= end && end <= call.batch.tokens && end - start <= call.batch.most_sequence_tokens;
}

// A sequence whose starts are bad has no tokens.
TokenSpan packed_span(uint sequence) {
  uint start = uint(load_common_number(call.q_starts, sequence));
  uint end = uint(load_common_number(call.q_starts, sequence + 1));
  return is_sound(start, end) ? TokenSpan(start, end - start) : TokenSpan(0, 0);
}

// A search may never meet a bad start, so the first workgroup looks at them all.
void check_starts() {
  if (grid_position() != uvec3(0)) return;
  for (uint sequence = gl_LocalInvocationIndex; sequence < call.batch.sequences;
       sequence += WORKGROUP_THREADS) {
    uint start = uint(load_number(call.q_starts, sequence));
    if (!is_sound(start, uint(load_number(call.q_starts, sequence + 1)))) report(FAULT_Q_START);
  }
}

// A row of places, such as tiles, laid along the tokens. Each sequence may get a spare one, which
// lets it begin a place of its own.
struct Places {
  uint rows_per_token;
  uint rows_per_place;
  uint spares_per_sequence;
};

const Places TOKEN_PLACES = Places(1, 1, 0);

uint first_place(Places places, uint sequence) {
  uint start = min(uint(load_common_number(call.q_starts, sequence)), call.batch.tokens);
  return start * places.rows_per_token / places.rows_per_place +
         sequence * places.spares_per_sequence;
}

// The last sequence that begins at or before a place, or else the first.
uint sequence_at(Places places, uint place) {
  uint low = 0, high = call.batch.sequences;
  [[dont_unroll]] while (high - low > 1) {
    uint middle = (low + high) / 2;
    bool has_begun = first_place(places, middle) <= place;
    low = has_begun ? middle : low;
    high = has_begun ? high : middle;
  }
  return low;
}
