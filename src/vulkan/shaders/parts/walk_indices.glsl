// Stages an index list, which all rows of the tile share.

// walk_tile has the key of each place, or HIDDEN, and then these.
const uint LOWEST_KEY_AT = STRETCH_LENGTH;
const uint LAST_PLACE_AT = STRETCH_LENGTH + 1;  // Plus one.
const uint KEY_COUNT_AT = STRETCH_LENGTH + 2;   // Of those that need no masking.
const uint HIDDEN = 0xffffffffu;

struct Listing {
  uint places;  // Without the padding at the end.
  uint lowest_key;
  bool needs_masking;
};

Listing list_indices(Work work, KeyRange visible, KeyRange stretch) {
  const uint FETCHES_IN_FLIGHT = 6;
  Address list =
      row_address(call.indices, work.entry.index, work.head_group, find_row(work, 0).token);
  uint length = stretch.end - stretch.begin, lowest_key = HIDDEN, places = 0, count = 0;
  barrier();
  if (gl_LocalInvocationIndex < 3)
    walk_tile[LOWEST_KEY_AT + gl_LocalInvocationIndex] = gl_LocalInvocationIndex == 0 ? HIDDEN : 0;
  [[dont_unroll]] for (uint first = gl_LocalInvocationIndex; first < length;
                       first += FETCHES_IN_FLIGHT * WORKGROUP_THREADS) {
    uint keys[FETCHES_IN_FLIGHT];
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      uint place = stretch.begin + min(first + i * WORKGROUP_THREADS, length - 1);
      keys[i] = InputWord(advance(list, place, call.indices.channel_stride)).bits;
    }
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      uint place = first + i * WORKGROUP_THREADS;
      if (place >= length) continue;
      if (int(keys[i]) < -1) report(FAULT_INDEX);
      bool needs_mask = IS_MASKED;
      if (IS_MASKED && has(LISTS_COME_FROM_MASK)) {
        needs_mask = (keys[i] & NEEDS_MASK) != 0;
        keys[i] &= ~NEEDS_MASK;
      }
      bool is_seen = contains(visible, keys[i]);
      walk_tile[place] = is_seen ? keys[i] : HIDDEN;
      lowest_key = is_seen ? min(lowest_key, keys[i]) : lowest_key;
      places = is_seen ? place + 1 : places;
      count += uint(is_seen && !needs_mask);
    }
  }
  barrier();
  if (places != 0) {
    atomicMin(walk_tile[LOWEST_KEY_AT], lowest_key);
    atomicMax(walk_tile[LAST_PLACE_AT], places);
    atomicAdd(walk_tile[KEY_COUNT_AT], count);
  }
  barrier();
  places = in_common(walk_tile[LAST_PLACE_AT]);
  return Listing(places, in_common(walk_tile[LOWEST_KEY_AT]),
                 in_common(walk_tile[KEY_COUNT_AT]) != places);
}
