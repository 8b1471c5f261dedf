// The keys that lengths, causality and the window leave to a query: always one range.
#include "work.wgsl"

struct KeyRange {
  begin: u32,
  end: u32,
}

fn contains(range: KeyRange, key: u32) -> bool {
  return key - range.begin < range.end - range.begin;
}

fn contains_all(range: KeyRange, first_key: u32, count: u32) -> bool {
  return first_key >= range.begin && first_key + count <= range.end;
}

fn visible_keys(work: Work, position: i32) -> KeyRange {
  let kv_length = i32(work.entry.kv_length);
  let end = select(kv_length, clamp(position + 1, 0, kv_length), has(IS_CAUSAL));
  let begin =
      select(0, clamp(position + 1 - call.options.window, 0, end), call.options.window != 0);
  return KeyRange(u32(begin), u32(end));
}

struct TileRanges {
  seen_by_any_row: KeyRange,
  seen_by_all_rows: KeyRange,
}

fn find_ranges(work: Work) -> TileRanges {
  let rows = real_rows(work);
  let first = visible_keys(work, position_of(work, 0));
  let last = visible_keys(work, position_of(work, max(rows, 1) - 1));
  var ranges = TileRanges(KeyRange(), KeyRange(last.begin, first.end));
  if rows != 0 && first.begin < last.end {
    ranges.seen_by_any_row = KeyRange(first.begin, last.end);
  }
  return ranges;
}
