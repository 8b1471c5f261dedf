// The keys that lengths, causality and the window leave to a query: always one range.

struct KeyRange {
  uint begin;
  uint end;
};

bool contains(KeyRange range, uint key) { return key - range.begin < range.end - range.begin; }

bool contains(KeyRange range, uint first_key, uint count) {
  return first_key >= range.begin && first_key + count <= range.end;
}

KeyRange visible_keys(Work work, int position) {
  int kv_length = int(work.entry.kv_length);
  int end = has(IS_CAUSAL) ? clamp(position + 1, 0, kv_length) : kv_length;
  int begin = call.options.window != 0 ? clamp(position + 1 - call.options.window, 0, end) : 0;
  return KeyRange(uint(begin), uint(end));
}

struct TileRanges {
  KeyRange seen_by_any_row;
  KeyRange seen_by_all_rows;
};

TileRanges find_ranges(Work work) {
  uint rows = real_rows(work);
  KeyRange first = visible_keys(work, position_of(work, 0));
  KeyRange last = visible_keys(work, position_of(work, max(rows, 1) - 1));
  bool sees_any = rows != 0 && first.begin < last.end;
  return TileRanges(sees_any ? KeyRange(first.begin, last.end) : KeyRange(0, 0),
                    KeyRange(last.begin, first.end));
}
