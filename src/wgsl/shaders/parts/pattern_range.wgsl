// The range of keys that any row of a tile sees, and the range that all do.
#include "visible_keys.wgsl"

struct TileRanges {
  seen_by_any_row: KeyRange,
  seen_by_all_rows: KeyRange,
}

// key_ranges come in no order, so every token is looked at. A minimum is found as the maximum of
// flipped bits.
fn reduce_ranges(work: Work, first_token: u32, last_token: u32) -> TileRanges {
  var own = vec4u();
  for (var token = first_token + thread; token <= last_token; token += WORKGROUP_THREADS) {
    let keys = visible_keys(work.sequence, token);
    let any_row = select(vec2u(), vec2u(~keys.begin, keys.end), keys.begin != keys.end);
    own = max(own, vec4u(any_row, keys.begin, ~keys.end));
  }
  if thread < 4 { atomicStore(&key_list[thread], 0); }
  workgroupBarrier();
  UNROLLED(i, 4) { atomicMax(&key_list[i], own[i]); }
  workgroupBarrier();
  let found = in_common(vec4u(listed(0), listed(1), listed(2), listed(3)));
  return TileRanges(KeyRange(min(~found.x, found.y), found.y), KeyRange(found.z, ~found.w));
}

fn find_ranges(work: Work) -> TileRanges {
  let rows = real_rows(work);
  let first_token = token_of(work, 0);
  let last_token = token_of(work, max(rows, 1) - 1);
  if is_given(KEY_RANGES) && rows != 0 { return reduce_ranges(work, first_token, last_token); }
  let first = window_keys(work.sequence, first_token);
  let last = window_keys(work.sequence, last_token);
  var ranges = TileRanges(KeyRange(), KeyRange(last.begin, first.end));
  if rows != 0 && first.begin < last.end {
    ranges.seen_by_any_row = KeyRange(first.begin, last.end);
  }
  return ranges;
}
