// Stages an index list, which all rows of the tile share.

// key_list has the key of each place, or NO_KEY, and then these.
const uint LOWEST_KEY_AT = SEGMENT_LENGTH;
const uint LAST_PLACE_AT = SEGMENT_LENGTH + 1;  // Plus one.
const uint KEY_COUNT_AT = SEGMENT_LENGTH + 2;   // Of those that need no masking.
const uint NO_KEY = 0xffffffffu;

struct IndexListing {
  uint places;  // Without the padding at the end.
  uint lowest_key;
  bool needs_masking;
};

IndexListing list_indices(Work work, KeyRange visible, KeyRange segment) {
  const uint FETCHES_IN_FLIGHT = 6;
  Address list =
      row_address(call.indices, work.sequence.index, work.head_group, find_row(work, 0).token);
  uint length = segment.end - segment.begin, lowest_key = NO_KEY, places = 0, count = 0;
  barrier();
  if (gl_LocalInvocationIndex < 3)
    key_list[LOWEST_KEY_AT + gl_LocalInvocationIndex] = gl_LocalInvocationIndex == 0 ? NO_KEY : 0;
  [[dont_unroll]] for (uint first = gl_LocalInvocationIndex; first < length;
                       first += FETCHES_IN_FLIGHT * WORKGROUP_THREADS) {
    uint keys[FETCHES_IN_FLIGHT];
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      uint place = segment.begin + min(first + i * WORKGROUP_THREADS, length - 1);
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
      key_list[place] = is_seen ? keys[i] : NO_KEY;
      lowest_key = is_seen ? min(lowest_key, keys[i]) : lowest_key;
      places = is_seen ? place + 1 : places;
      count += uint(is_seen && !needs_mask);
    }
  }
  barrier();
  if (places != 0) {
    atomicMin(key_list[LOWEST_KEY_AT], lowest_key);
    atomicMax(key_list[LAST_PLACE_AT], places);
    atomicAdd(key_list[KEY_COUNT_AT], count);
  }
  barrier();
  places = in_common(key_list[LAST_PLACE_AT]);
  return IndexListing(places, in_common(key_list[LOWEST_KEY_AT]),
                      in_common(key_list[KEY_COUNT_AT]) != places);
}
