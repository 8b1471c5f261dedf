// Stages an index list, which all rows of the tile share.
#include "pattern_range.wgsl"

// key_list has the key of each place, or NO_KEY, and then these.
const LOWEST_KEY_AT = SEGMENT_LENGTH;
const LAST_PLACE_AT = SEGMENT_LENGTH + 1;  // Plus one.
const KEY_COUNT_AT = SEGMENT_LENGTH + 2;   // Of those that need no masking.
const NO_KEY = 0xffffffffu;

struct IndexListing {
  places: u32,  // Without the padding at the end.
  lowest_key: u32,
  needs_masking: bool,
}

fn list_indices(work: Work, visible: KeyRange, segment: KeyRange) -> IndexListing {
  let list = element_address(call.indices, work.sequence.index, work.head_group,
                             find_row(work, 0).token,
                             segment.begin);
  var lowest_key = NO_KEY;
  var places = 0u;
  var count = 0u;
  workgroupBarrier();
  if thread < 3 { atomicStore(&key_list[LOWEST_KEY_AT + thread], select(0, NO_KEY, thread == 0)); }
  for (var place = thread; place < segment.end - segment.begin; place += WORKGROUP_THREADS) {
    var key = load_given_or_made(INDICES, list + place * call.indices.channel_stride.x);
    if i32(key) < -1 { report(FAULT_INDEX); }
    var needs_mask = IS_MASKED;
    if !is_given(INDICES) {
      needs_mask = (key & NEEDS_MASK) != 0;
      key &= ~NEEDS_MASK;
    }
    atomicStore(&key_list[place], select(NO_KEY, key, contains(visible, key)));
    if contains(visible, key) {
      lowest_key = min(lowest_key, key);
      places = place + 1;
      count += u32(!needs_mask);
    }
  }
  workgroupBarrier();
  if places != 0 {
    atomicMin(&key_list[LOWEST_KEY_AT], lowest_key);
    atomicMax(&key_list[LAST_PLACE_AT], places);
    atomicAdd(&key_list[KEY_COUNT_AT], count);
  }
  workgroupBarrier();
  let found =
      in_common(vec4u(listed(LAST_PLACE_AT), listed(LOWEST_KEY_AT), listed(KEY_COUNT_AT), 0));
  return IndexListing(found.x, found.y, found.z != found.x);
}
