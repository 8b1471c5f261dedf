// The range of keys that any row of a tile sees, and the range that all do.
#include "visible_keys.glsl"

struct TileRanges {
  KeyRange seen_by_any_row;
  KeyRange seen_by_all_rows;
};

// key_ranges come in no order, so every token is looked at. A minimum is found as the maximum
// of flipped bits.
TileRanges reduce_ranges(Work work, uint first_token, uint last_token) {
  uvec4 own = uvec4(0);
  [[dont_unroll]] for (uint token = first_token + gl_LocalInvocationIndex; token <= last_token;
                       token += WORKGROUP_THREADS) {
    KeyRange keys = visible_keys(work.sequence, token);
    if (keys.begin != keys.end) own.xy = max(own.xy, uvec2(~keys.begin, keys.end));
    own.zw = max(own.zw, uvec2(keys.begin, ~keys.end));
  }
  if (gl_LocalInvocationIndex < 4) key_list[gl_LocalInvocationIndex] = 0;
  barrier();
  UNROLLED(i, 4) atomicMax(key_list[i], own[i]);
  barrier();
  uint end = in_common(key_list[1]);
  return TileRanges(KeyRange(min(~in_common(key_list[0]), end), end),
                    KeyRange(in_common(key_list[2]), ~in_common(key_list[3])));
}

TileRanges find_ranges(Work work) {
  uint rows = real_rows(work);
  uint first_token = token_of(work, 0), last_token = token_of(work, max(rows, 1) - 1);
  if (has(HAS_KEY_RANGES) && rows != 0) return reduce_ranges(work, first_token, last_token);
  KeyRange first = window_keys(work.sequence, first_token),
           last = window_keys(work.sequence, last_token);
  bool sees_any = rows != 0 && first.begin < last.end;
  return TileRanges(sees_any ? KeyRange(first.begin, last.end) : KeyRange(0, 0),
                    KeyRange(last.begin, first.end));
}
