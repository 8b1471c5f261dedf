// The key iterator: which tiles of keys a workgroup visits, and which of their keys a row sees.
//
// It runs over numbered places, each with a key. For a range of keys, the place is the key. A
// sparse pattern (blocks, indices or a mask) lists its keys in shared memory, a segment at a time,
// and a place is then an index into that list. Key splits share out the places.
#include "mask.glsl"

shared uint key_list[4 * KEY_LIST_VECTORS];

const uint NO_SEGMENT = 0xffffffffu;
const bool LISTS_BLOCKS = KEY_PATTERN == PATTERN_BLOCKS || KEY_PATTERN == PATTERN_MASK;

#include "pattern_range.glsl"

#include "pattern_blocks.glsl"
#include "pattern_indices.glsl"
#include "pattern_mask.glsl"

struct KeyIterator {
  TileRanges ranges;
  KeyRange places;    // This workgroup's.
  KeyRange interior;  // Places that every row sees. Blocks are marked one by one instead.
  uint segment;       // Where the listed one starts.
  uint next_segment;
  uint stand_in;  // For what an index list hides.
};

// Less than a tile, so that a short range reaches more of the splits.
const uint SHARE_STEP = KEY_PATTERN == PATTERN_BLOCKS ? SPAN_KEYS : 16;

// The shares come from the real length, so a grid made for a longer cache stays balanced.
KeyRange share_of(KeyRange places, uint split) {
  uint even_share = divide_up(places.end - places.begin, call.sizes.key_splits);
  uint share = divide_up(max(even_share, call.options.min_split_keys), SHARE_STEP) * SHARE_STEP;
  uint begin = min(places.begin + split * share, places.end);
  return KeyRange(begin, min(begin + share, places.end));
}

KeyRange own_indices(Work work) {
  uint indices = call.lists.indices, share = call.lists.fixed_share;
  if (share == 0) return share_of(KeyRange(0, indices), work.split);
  uint begin = min(work.split * share, indices);
  bool is_last = work.split + 1 == call.sizes.key_splits.value;
  return KeyRange(begin, is_last ? indices : min(begin + share, indices));
}

void list_segment(Work work, inout KeyIterator iterator) {
  iterator.segment = iterator.next_segment;
  if (KEY_PATTERN == PATTERN_MASK) {
    uint last_end = divide_up(iterator.ranges.seen_by_any_row.end, SUMMARY_KEYS);
    uint end = min(iterator.segment + segment_words(), last_end);
    iterator.places = KeyRange(
        0, list_shown_blocks(work, iterator.ranges, iterator.segment, end - iterator.segment));
    iterator.next_segment = end < last_end ? end : NO_SEGMENT;
    return;
  }
  if (KEY_PATTERN == PATTERN_BLOCKS) {
    uint places = list_blocks(work, iterator.ranges, iterator.segment, iterator.next_segment);
    iterator.places = share_of(KeyRange(0, places), work.split);
    return;
  }
  uint list_end = own_indices(work).end, end = min(iterator.segment + SEGMENT_LENGTH, list_end);
  IndexListing listing =
      list_indices(work, iterator.ranges.seen_by_any_row, KeyRange(iterator.segment, end));
  iterator.places = KeyRange(0, listing.places);
  iterator.interior = KeyRange(0, listing.needs_masking ? 0 : listing.places);
  iterator.stand_in = listing.lowest_key;
  iterator.next_segment = end < list_end ? end : NO_SEGMENT;
}

// Moves on to the next segment that has places for this workgroup, if there is one.
bool advance_segment(Work work, inout KeyIterator iterator) {
  if (KEY_PATTERN == PATTERN_RANGE) return false;
  iterator.places = KeyRange(0, 0);
  [[dont_unroll]] while (iterator.places.begin == iterator.places.end &&
                         iterator.next_segment != NO_SEGMENT)
    list_segment(work, iterator);
  return iterator.places.begin != iterator.places.end;
}

KeyIterator make_key_iterator(Work work) {
  TileRanges ranges = find_ranges(work);
  KeyIterator iterator =
      KeyIterator(ranges, KeyRange(0, 0), ranges.seen_by_all_rows, 0, NO_SEGMENT, 0);
  if (KEY_PATTERN == PATTERN_RANGE) {
    iterator.places = share_of(ranges.seen_by_any_row, work.split);
    iterator.interior.end = min(iterator.interior.end, iterator.places.end);
    // These are common anyway. Saying so lets the compiler keep them once for the whole subgroup.
    iterator.places = KeyRange(in_common(iterator.places.begin), in_common(iterator.places.end));
    iterator.interior =
        KeyRange(in_common(iterator.interior.begin), in_common(iterator.interior.end));
  } else if (KEY_PATTERN == PATTERN_MASK) {
    KeyRange seen = ranges.seen_by_any_row, by_all = ranges.seen_by_all_rows;
    if (has(SPLITS_BY_POSITION)) seen = share_of(seen, work.split);
    seen = KeyRange(in_common(seen.begin), in_common(seen.end));
    iterator.ranges = TileRanges(seen, within(seen, int(by_all.begin), int(by_all.end)));
    if (seen.begin != seen.end) iterator.next_segment = seen.begin / SUMMARY_KEYS;
  } else if (real_rows(work) != 0) {
    iterator.next_segment = KEY_PATTERN == PATTERN_BLOCKS
                                ? ranges.seen_by_any_row.begin >> call.blocks.size_bits
                                : own_indices(work).begin;
  }
  advance_segment(work, iterator);
  return iterator;
}

struct KeyTile {
  KeyIterator iterator;
  uint first_place;
  // Where a tile is within one block of a mask: that block's listing, and the next tile's. They are
  // read early, or each fetch would wait for shared memory.
  uint listing;
  uint next_listing;
};

// As a common number it takes no register of each lane. Tall tiles spill more for that, though, and
// in the decode kernels NVIDIA's compiler crashes on it.
uint listing_from(KeyIterator iterator, uint place) {
  if (KEY_PATTERN != PATTERN_MASK || SPAN_KEYS != TILE_KEYS) return 0;
  uint listing = listing_at(min(place, max(iterator.places.end, 1) - 1));
#ifdef SHARES_LISTING
  if (ROW_BLOCKS == 1) return in_common(listing);
#endif
  return listing;
}

KeyTile first_tile(KeyIterator iterator) {
  uint place = iterator.places.begin;
  return KeyTile(iterator, place, listing_from(iterator, place),
                 listing_from(iterator, place + TILE_KEYS));
}

KeyTile next_tile(KeyTile tile) {
  uint place = tile.first_place + TILE_KEYS;
  return KeyTile(tile.iterator, place, tile.next_listing,
                 listing_from(tile.iterator, place + TILE_KEYS));
}

bool is_valid(KeyTile tile) { return tile.first_place < tile.iterator.places.end; }

// Moves on to the next tile, if need be in another segment. Returns whether it starts one, in which
// case what was fetched ahead is of no use.
bool advance_tile(Work work, inout KeyTile tile) {
  tile = next_tile(tile);
  KeyIterator iterator = tile.iterator;
  if (is_valid(tile) || !advance_segment(work, iterator)) return false;
  tile = first_tile(iterator);
  return true;
}

// A tile may reach into the next split's share, or past the last place.
uint own_places(KeyTile tile) {
  return min(tile.iterator.places.end - tile.first_place, TILE_KEYS);
}

uint place_at(KeyTile tile, uint key_in_tile) {
  return min(tile.first_place + key_in_tile, tile.iterator.places.end - 1);
}

// The first place of a span, or of the last one. Where a tile is one span, that is a constant.
uint span_at(KeyTile tile, uint key_in_tile) {
  uint span = SPAN_KEYS == TILE_KEYS ? 0 : key_in_tile / SPAN_KEYS;
  return min(tile.first_place + span * SPAN_KEYS, tile.iterator.places.end - SPAN_KEYS);
}

uint listing_of(KeyTile tile, uint span) {
  return SPAN_KEYS == TILE_KEYS ? tile.listing : listing_at(span);
}

uint block_key(KeyTile tile, uint key_in_tile) {
  uint span = span_at(tile, key_in_tile);
  uint first_key = KEY_PATTERN == PATTERN_MASK ? shown_key_at(listing_of(tile, span), span)
                                               : block_key_at(span, tile.iterator.segment);
  return first_key + key_in_tile % SPAN_KEYS;
}

// Whether some row does not see some key of the tile, or the mask may add to a score.
bool is_on_boundary(KeyTile tile) {
  if (!LISTS_BLOCKS) return !contains(tile.iterator.interior, tile.first_place, TILE_KEYS);
  if (KEY_PATTERN == PATTERN_BLOCKS && IS_MASKED) return true;
  uint partial_spans = uint(own_places(tile) < TILE_KEYS);
  UNROLLED(i, TILE_KEYS / SPAN_KEYS) {
    uint span = span_at(tile, i * SPAN_KEYS);
    partial_spans |= uint(KEY_PATTERN == PATTERN_MASK ? needs_masking(listing_of(tile, span))
                                                      : is_partly_hidden(span));
  }
  return in_common(partial_spans) != 0;
}

// The key to read for a place in a tile. Keys that no row sees may hold NaN, so one that is seen
// stands in, with a weight of zero. That also makes it safe to fetch one tile too many.
uint readable_key(KeyTile tile, uint key_in_tile) {
  if (KEY_PATTERN == PATTERN_RANGE) return place_at(tile, key_in_tile);
  // As signed numbers, NO_KEY is below the stand-in and no key is.
  if (KEY_PATTERN == PATTERN_INDICES)
    return uint(max(int(key_list[place_at(tile, key_in_tile)]), int(tile.iterator.stand_in)));
  KeyRange seen = tile.iterator.ranges.seen_by_any_row;
  return clamp(block_key(tile, key_in_tile), seen.begin, seen.end - 1);
}

// What decides which keys one row sees.
struct RowMask {
  KeyRange keys;
  uint list;
};

RowMask row_mask_of(Work work, uint row_in_tile, uint token, KeyTile tile) {
  KeyRange keys = visible_keys(work.sequence, token);
  if (KEY_PATTERN == PATTERN_BLOCKS)
    return RowMask(keys, list_of(work, row_in_tile, position_of(work.sequence, token)));
  if (KEY_PATTERN == PATTERN_MASK)
    return RowMask(within(tile.iterator.ranges.seen_by_any_row, int(keys.begin), int(keys.end)), 0);
  uint end = tile.iterator.places.end;
  return RowMask(KeyRange(min(keys.begin, end), min(keys.end, end)), 0);
}

// The mask is applied apart.
bool sees(RowMask row_mask, KeyTile tile, uint key_in_tile) {
  if (KEY_PATTERN == PATTERN_RANGE) return contains(row_mask.keys, tile.first_place + key_in_tile);
  if (KEY_PATTERN == PATTERN_INDICES)
    return all(
        bvec2(key_in_tile < own_places(tile), key_list[place_at(tile, key_in_tile)] != NO_KEY));
  bvec3 tests =
      bvec3(key_in_tile < own_places(tile),
            KEY_PATTERN == PATTERN_MASK || is_listed(span_at(tile, key_in_tile), row_mask.list),
            contains(row_mask.keys, block_key(tile, key_in_tile)));
  return all(tests);  // Unlike &&, it has no branches.
}
