// The key iterator: which tiles of keys a workgroup visits, and which of their keys a row sees.
//
// It runs over numbered places, each with a key. For a range of keys, the place is the key. A
// sparse pattern (blocks, indices or a mask) lists its keys in workgroup memory, a segment at a
// time, and a place is then an index into that list. Key splits share out the places.
#include "common.wgsl"
#include "pattern_blocks.wgsl"
#include "pattern_indices.wgsl"
#include "pattern_mask.wgsl"

const NO_SEGMENT = 0xffffffffu;
const LISTS_BLOCKS = KEY_PATTERN == PATTERN_BLOCKS || KEY_PATTERN == PATTERN_MASK;

var<workgroup> key_list: array<atomic<u32>, 4 * KEY_LIST_VECTORS>;

fn listed(word: u32) -> u32 { return atomicLoad(&key_list[word]); }

// A word of a tensor that the caller gave, or else that an earlier pass left in the scratch, whose
// binding holds vectors.
fn load_given_or_made(bound: TensorRef, address: u32) -> u32 {
  if is_given(bound) { return load_u32(bound, address); }
  return load_vector(SCRATCH.binding, address / 16)[address / 4 % 4];
}

struct KeyIterator {
  ranges: TileRanges,
  places: KeyRange,    // This workgroup's.
  interior: KeyRange,  // Places that every row sees. Blocks are marked one by one instead.
  segment: u32,        // Where the listed one starts.
  next_segment: u32,
  stand_in: u32,       // For what an index list hides.
}

// Less than a tile, so that a short range reaches more of the splits.
const SHARE_STEP = select(16, SPAN_KEYS, KEY_PATTERN == PATTERN_BLOCKS);

// The shares come from the real length, so a grid made for a longer cache stays balanced.
fn share_of(places: KeyRange, split: u32) -> KeyRange {
  let even_share = divide_up(places.end - places.begin, key_splits());
  let share = divide_up(max(even_share, call.options.min_split_keys), SHARE_STEP) * SHARE_STEP;
  let begin = min(places.begin + split * share, places.end);
  return KeyRange(begin, min(begin + share, places.end));
}

fn own_indices(work: Work) -> KeyRange {
  let indices = call.lists.indices;
  let share = call.lists.fixed_share;
  if share == 0 { return share_of(KeyRange(0, indices), work.split); }
  let begin = min(work.split * share, indices);
  return KeyRange(begin,
                  select(min(begin + share, indices), indices, work.split + 1 == key_splits()));
}

fn list_segment(work: Work, ended: KeyIterator) -> KeyIterator {
  let ranges = ended.ranges;
  let first = ended.next_segment;
  if KEY_PATTERN == PATTERN_MASK {
    let last_end = divide_up(ranges.seen_by_any_row.end, SUMMARY_KEYS);
    let end = min(first + segment_words(), last_end);
    let places = KeyRange(0, list_shown_blocks(work, ranges, first, end - first));
    return KeyIterator(ranges, places, KeyRange(), first, select(NO_SEGMENT, end, end < last_end),
                       0);
  }
  if KEY_PATTERN == PATTERN_BLOCKS {
    let listing = list_blocks(work, ranges, first);
    let places = share_of(KeyRange(0, listing.places), work.split);
    return KeyIterator(ranges, places, KeyRange(), first, listing.next_segment, 0);
  }
  let list_end = own_indices(work).end;
  let end = min(first + SEGMENT_LENGTH, list_end);
  let listing = list_indices(work, ranges.seen_by_any_row, KeyRange(first, end));
  return KeyIterator(ranges, KeyRange(0, listing.places),
                 KeyRange(0, select(listing.places, 0, listing.needs_masking)),
                 first, select(NO_SEGMENT, end, end < list_end), listing.lowest_key);
}

fn has_places(iterator: KeyIterator) -> bool {
  return iterator.places.begin != iterator.places.end;
}

// The next segment that has places for this workgroup. If there is none, the result has none.
fn advance_segment(work: Work, ended: KeyIterator) -> KeyIterator {
  var iterator = ended;
  iterator.places = KeyRange();
  while KEY_PATTERN != PATTERN_RANGE && !has_places(iterator) &&
        iterator.next_segment != NO_SEGMENT {
    iterator = list_segment(work, iterator);
  }
  return iterator;
}

fn make_key_iterator(work: Work) -> KeyIterator {
  let ranges = find_ranges(work);
  var iterator = KeyIterator(ranges, KeyRange(), ranges.seen_by_all_rows, 0, NO_SEGMENT, 0);
  if KEY_PATTERN == PATTERN_RANGE {
    iterator.places = share_of(ranges.seen_by_any_row, work.split);
    iterator.interior.end = min(iterator.interior.end, iterator.places.end);
    return iterator;
  }
  if KEY_PATTERN == PATTERN_MASK {
    var seen = ranges.seen_by_any_row;
    let by_all = ranges.seen_by_all_rows;
    if has(SPLITS_BY_POSITION) { seen = share_of(seen, work.split); }
    iterator.ranges = TileRanges(seen, within(seen, i32(by_all.begin), i32(by_all.end)));
    if seen.begin != seen.end { iterator.next_segment = seen.begin / SUMMARY_KEYS; }
  } else if real_rows(work) != 0 {
    iterator.next_segment = select(own_indices(work).begin,
                               ranges.seen_by_any_row.begin >> call.blocks.size_bits,
                               KEY_PATTERN == PATTERN_BLOCKS);
  }
  return advance_segment(work, iterator);
}

struct KeyTile {
  iterator: KeyIterator,
  first_place: u32,
}

fn first_tile(iterator: KeyIterator) -> KeyTile { return KeyTile(iterator, iterator.places.begin); }
fn next_tile(tile: KeyTile) -> KeyTile {
  return KeyTile(tile.iterator, tile.first_place + TILE_KEYS);
}
fn is_valid(tile: KeyTile) -> bool { return tile.first_place < tile.iterator.places.end; }

// A tile may reach into the next split's share, or past the last place.
fn own_places(tile: KeyTile) -> u32 {
  return min(tile.iterator.places.end - tile.first_place, TILE_KEYS);
}

fn place_at(tile: KeyTile, key_in_tile: u32) -> u32 {
  return min(tile.first_place + key_in_tile, tile.iterator.places.end - 1);
}

// The first place of a span, or of the last one. Where a tile is one span, that is a constant.
fn span_at(tile: KeyTile, key_in_tile: u32) -> u32 {
  let span = select(key_in_tile / SPAN_KEYS, 0, SPAN_KEYS == TILE_KEYS);
  return min(tile.first_place + span * SPAN_KEYS, tile.iterator.places.end - SPAN_KEYS);
}

fn block_key(tile: KeyTile, key_in_tile: u32) -> u32 {
  let span = span_at(tile, key_in_tile);
  if KEY_PATTERN == PATTERN_MASK { return shown_key_at(span) + key_in_tile % SPAN_KEYS; }
  return block_key_at(span, tile.iterator.segment) + key_in_tile % SPAN_KEYS;
}

// Whether some row does not see some key of the tile, or the mask may add to a score.
fn is_on_boundary(tile: KeyTile) -> bool {
  if !LISTS_BLOCKS { return !contains_all(tile.iterator.interior, tile.first_place, TILE_KEYS); }
  if KEY_PATTERN == PATTERN_BLOCKS && IS_MASKED { return true; }
  var is_partial = own_places(tile) < TILE_KEYS;
  UNROLLED(i, TILE_KEYS / SPAN_KEYS) {
    let span = span_at(tile, i * SPAN_KEYS);
    if KEY_PATTERN == PATTERN_MASK {
      is_partial |= needs_masking(span);
    } else {
      is_partial |= is_partly_hidden(span);
    }
  }
  return is_partial;
}

// The key to read for a place in a tile. Keys that no row sees may hold NaN, so one that is seen
// stands in, with a weight of zero. That also makes it safe to fetch one tile too many.
fn readable_key(tile: KeyTile, key_in_tile: u32) -> u32 {
  if KEY_PATTERN == PATTERN_RANGE { return place_at(tile, key_in_tile); }
  if KEY_PATTERN == PATTERN_INDICES {
    // As signed numbers, NO_KEY is below the stand-in and no key is.
    return u32(max(i32(listed(place_at(tile, key_in_tile))), i32(tile.iterator.stand_in)));
  }
  let seen = tile.iterator.ranges.seen_by_any_row;
  return clamp(block_key(tile, key_in_tile), seen.begin, seen.end - 1);
}

// What decides which keys one row sees.
struct RowMask {
  keys: KeyRange,
  list: u32,
}

fn row_mask_of(work: Work, row_in_tile: u32, tile: KeyTile) -> RowMask {
  let token = token_of(work, row_in_tile);
  let keys = visible_keys(work.sequence, token);
  if KEY_PATTERN == PATTERN_BLOCKS {
    return RowMask(keys, list_of(work, row_in_tile, position_of(work.sequence, token)));
  }
  if KEY_PATTERN == PATTERN_MASK {
    return RowMask(within(tile.iterator.ranges.seen_by_any_row, i32(keys.begin), i32(keys.end)), 0);
  }
  let end = tile.iterator.places.end;
  return RowMask(KeyRange(min(keys.begin, end), min(keys.end, end)), 0);
}

// The mask is applied apart. `&`, unlike `&&`, has no branches.
fn sees(row_mask: RowMask, tile: KeyTile, key_in_tile: u32) -> bool {
  if KEY_PATTERN == PATTERN_RANGE {
    return contains(row_mask.keys, tile.first_place + key_in_tile);
  }
  let is_own = key_in_tile < own_places(tile);
  if KEY_PATTERN == PATTERN_INDICES {
    return is_own & (listed(place_at(tile, key_in_tile)) != NO_KEY);
  }
  let is_in_range = is_own & contains(row_mask.keys, block_key(tile, key_in_tile));
  if KEY_PATTERN == PATTERN_MASK { return is_in_range; }
  return is_in_range & is_listed(span_at(tile, key_in_tile), row_mask.list);
}
