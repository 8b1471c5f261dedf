// The keys that lengths, causality, the window and key_ranges leave to a query: always one range.
// A token is a place in the tensors, and one of the sequence's own.

struct KeyRange {
  uint begin;
  uint end;
};

bool contains(KeyRange range, uint key) { return key - range.begin < range.end - range.begin; }

bool contains(KeyRange range, uint first_key, uint count) {
  return first_key >= range.begin && first_key + count <= range.end;
}

KeyRange within(KeyRange bounds, int begin, int end) {
  end = clamp(end, int(bounds.begin), int(bounds.end));
  return KeyRange(clamp(begin, int(bounds.begin), end), end);
}

KeyRange window_keys(Sequence sequence, uint token) {
  int position = position_of(sequence, token);
  return within(KeyRange(0, sequence.kv_length), position - call.options.window_left,
                position + call.options.window_right + 1);
}

KeyRange visible_keys(Sequence sequence, uint token) {
  KeyRange in_window = window_keys(sequence, token);
  if (!has(HAS_KEY_RANGES)) return in_window;
  Address range = row_address(call.key_ranges, sequence.index, 0, token);
  return within(in_window, int(InputWord(range).bits),
                int(InputWord(advance(range, 1, call.key_ranges.channel_stride)).bits));
}
