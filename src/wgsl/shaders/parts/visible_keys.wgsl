// The keys that lengths, causality, the window and key_ranges leave to a query: always one range.
// A token is a place in the tensors, and one of the sequence's own.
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

fn within(bounds: KeyRange, begin: i32, end: i32) -> KeyRange {
  let last = clamp(end, i32(bounds.begin), i32(bounds.end));
  return KeyRange(u32(clamp(begin, i32(bounds.begin), last)), u32(last));
}

fn window_keys(sequence: Sequence, token: u32) -> KeyRange {
  let position = position_of(sequence, token);
  return within(KeyRange(0, sequence.kv_length), position - call.options.window_left,
                position + call.options.window_right + 1);
}

fn visible_keys(sequence: Sequence, token: u32) -> KeyRange {
  let in_window = window_keys(sequence, token);
  if !is_given(KEY_RANGES) { return in_window; }
  let range = row_address(call.key_ranges, sequence.index, 0, token);
  return within(in_window, i32(load_u32(KEY_RANGES, range)),
                i32(load_u32(KEY_RANGES, range + call.key_ranges.channel_stride.x)));
}
