// The key walk: which tiles of keys a workgroup visits, and which of their keys a row sees.
//
// A walk runs over numbered places, each with a key. In dense attention the place is the key. A
// sparse walk lists its places in shared memory, a stretch at a time, and numbers each stretch from
// zero. Key splits share out a range, an index list, or each stretch of blocks.
#include "mask.glsl"

shared uint walk_tile[4 * WALK_TILE_VECTORS];

const uint NO_STRETCH = 0xffffffffu;
const bool WALKS_BLOCKS = KEY_WALK == WALK_BLOCKS || KEY_WALK == WALK_MASK;

#include "walk_range.glsl"

#include "walk_blocks.glsl"
#include "walk_indices.glsl"
#include "walk_mask.glsl"

struct KeyWalk {
  TileRanges ranges;
  KeyRange places;    // This workgroup's.
  KeyRange interior;  // Places that every row sees. Blocks are marked one by one instead.
  uint stretch;       // Where the listed one starts.
  uint next_stretch;
  uint stand_in;  // For what an index list hides.
};

// Less than a tile, so that a short walk reaches more of the splits.
const uint SHARE_STEP = KEY_WALK == WALK_BLOCKS ? SPAN_KEYS : 16;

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

void list_stretch(Work work, inout KeyWalk walk) {
  walk.stretch = walk.next_stretch;
  if (KEY_WALK == WALK_MASK) {
    uint last_end = divide_up(walk.ranges.seen_by_any_row.end, SUMMARY_KEYS);
    uint end = min(walk.stretch + stretch_words(), last_end);
    walk.places =
        KeyRange(0, list_shown_blocks(work, walk.ranges, walk.stretch, end - walk.stretch));
    walk.next_stretch = end < last_end ? end : NO_STRETCH;
    return;
  }
  if (KEY_WALK == WALK_BLOCKS) {
    uint places = list_blocks(work, walk.ranges, walk.stretch, walk.next_stretch);
    walk.places = share_of(KeyRange(0, places), work.split);
    return;
  }
  uint list_end = own_indices(work).end, end = min(walk.stretch + STRETCH_LENGTH, list_end);
  Listing listing = list_indices(work, walk.ranges.seen_by_any_row, KeyRange(walk.stretch, end));
  walk.places = KeyRange(0, listing.places);
  walk.interior = KeyRange(0, listing.needs_masking ? 0 : listing.places);
  walk.stand_in = listing.lowest_key;
  walk.next_stretch = end < list_end ? end : NO_STRETCH;
}

// Moves on to the next stretch that has places for this workgroup, if there is one.
bool continue_walk(Work work, inout KeyWalk walk) {
  if (KEY_WALK == WALK_RANGE) return false;
  walk.places = KeyRange(0, 0);
  [[dont_unroll]] while (walk.places.begin == walk.places.end && walk.next_stretch != NO_STRETCH)
    list_stretch(work, walk);
  return walk.places.begin != walk.places.end;
}

KeyWalk plan_walk(Work work) {
  TileRanges ranges = find_ranges(work);
  KeyWalk walk = KeyWalk(ranges, KeyRange(0, 0), ranges.seen_by_all_rows, 0, NO_STRETCH, 0);
  if (KEY_WALK == WALK_RANGE) {
    walk.places = share_of(ranges.seen_by_any_row, work.split);
    walk.interior.end = min(walk.interior.end, walk.places.end);
    // These are common anyway. Saying so lets the compiler keep them once for the whole subgroup.
    walk.places = KeyRange(in_common(walk.places.begin), in_common(walk.places.end));
    walk.interior = KeyRange(in_common(walk.interior.begin), in_common(walk.interior.end));
  } else if (KEY_WALK == WALK_MASK) {
    KeyRange seen = ranges.seen_by_any_row, by_all = ranges.seen_by_all_rows;
    if (has(SPLITS_BY_POSITION)) seen = share_of(seen, work.split);
    seen = KeyRange(in_common(seen.begin), in_common(seen.end));
    walk.ranges = TileRanges(seen, within(seen, int(by_all.begin), int(by_all.end)));
    if (seen.begin != seen.end) walk.next_stretch = seen.begin / SUMMARY_KEYS;
  } else if (real_rows(work) != 0) {
    walk.next_stretch = KEY_WALK == WALK_BLOCKS
                            ? ranges.seen_by_any_row.begin >> call.blocks.size_bits
                            : own_indices(work).begin;
  }
  continue_walk(work, walk);
  return walk;
}

struct KeyTile {
  KeyWalk walk;
  uint first_place;
  // Where a tile is within one block of a mask: that block's listing, and the next tile's. They are
  // read early, or each fetch would wait for shared memory.
  uint listing;
  uint next_listing;
};

// As a common number it takes no register of each lane. Tall tiles spill more for that, though.
uint listing_from(KeyWalk walk, uint place) {
  if (KEY_WALK != WALK_MASK) return 0;
  uint listing = listing_at(min(place, max(walk.places.end, 1) - 1));
  return ROW_BANDS > 1 ? listing : in_common(listing);
}

KeyTile first_tile(KeyWalk walk) {
  uint place = walk.places.begin;
  return KeyTile(walk, place, listing_from(walk, place), listing_from(walk, place + TILE_KEYS));
}

KeyTile next_tile(KeyTile tile) {
  uint place = tile.first_place + TILE_KEYS;
  return KeyTile(tile.walk, place, tile.next_listing, listing_from(tile.walk, place + TILE_KEYS));
}

bool is_valid(KeyTile tile) { return tile.first_place < tile.walk.places.end; }

// A tile may reach into the next split's share, or past the walk's end.
uint own_places(KeyTile tile) { return min(tile.walk.places.end - tile.first_place, TILE_KEYS); }

uint place_at(KeyTile tile, uint key_in_tile) {
  return min(tile.first_place + key_in_tile, tile.walk.places.end - 1);
}

// The first place of a span, or of the walk's last. Where a tile is one span, that is a constant.
uint span_at(KeyTile tile, uint key_in_tile) {
  uint span = SPAN_KEYS == TILE_KEYS ? 0 : key_in_tile / SPAN_KEYS;
  return min(tile.first_place + span * SPAN_KEYS, tile.walk.places.end - SPAN_KEYS);
}

uint listing_of(KeyTile tile, uint span) {
  return SPAN_KEYS == TILE_KEYS ? tile.listing : listing_at(span);
}

uint block_key(KeyTile tile, uint key_in_tile) {
  uint span = span_at(tile, key_in_tile);
  uint first_key = KEY_WALK == WALK_MASK ? shown_key_at(listing_of(tile, span), span)
                                         : block_key_at(span, tile.walk.stretch);
  return first_key + key_in_tile % SPAN_KEYS;
}

// Whether some row does not see some key of the tile, or the mask may add to a score.
bool is_on_boundary(KeyTile tile) {
  if (!WALKS_BLOCKS) return !contains(tile.walk.interior, tile.first_place, TILE_KEYS);
  if (KEY_WALK == WALK_BLOCKS && IS_MASKED) return true;
  uint partial_spans = uint(own_places(tile) < TILE_KEYS);
  UNROLLED(i, TILE_KEYS / SPAN_KEYS) {
    uint span = span_at(tile, i * SPAN_KEYS);
    partial_spans |= uint(KEY_WALK == WALK_MASK ? needs_masking(listing_of(tile, span))
                                                : is_partly_hidden(span));
  }
  return in_common(partial_spans) != 0;
}

// The key to read for a place in a tile. Keys that no row sees may hold NaN, so one that is seen
// stands in, with a weight of zero. That also makes it safe to fetch one tile too many.
uint readable_key(KeyTile tile, uint key_in_tile) {
  if (KEY_WALK == WALK_RANGE) return place_at(tile, key_in_tile);
  // As signed numbers, HIDDEN is below the stand-in and no key is.
  if (KEY_WALK == WALK_INDICES)
    return uint(max(int(walk_tile[place_at(tile, key_in_tile)]), int(tile.walk.stand_in)));
  KeyRange seen = tile.walk.ranges.seen_by_any_row;
  return clamp(block_key(tile, key_in_tile), seen.begin, seen.end - 1);
}

// What decides which keys one row sees.
struct Sight {
  KeyRange keys;
  uint list;
};

Sight sight_of(Work work, uint row_in_tile, uint token, KeyTile tile) {
  KeyRange keys = visible_keys(work.entry, token);
  if (KEY_WALK == WALK_BLOCKS)
    return Sight(keys, list_of(work, row_in_tile, position_of(work.entry, token)));
  if (KEY_WALK == WALK_MASK)
    return Sight(within(tile.walk.ranges.seen_by_any_row, int(keys.begin), int(keys.end)), 0);
  uint end = tile.walk.places.end;
  return Sight(KeyRange(min(keys.begin, end), min(keys.end, end)), 0);
}

// The mask is applied apart.
bool sees(Sight sight, KeyTile tile, uint key_in_tile) {
  if (KEY_WALK == WALK_RANGE) return contains(sight.keys, tile.first_place + key_in_tile);
  if (KEY_WALK == WALK_INDICES)
    return all(
        bvec2(key_in_tile < own_places(tile), walk_tile[place_at(tile, key_in_tile)] != HIDDEN));
  bvec3 tests = bvec3(key_in_tile < own_places(tile),
                      KEY_WALK == WALK_MASK || is_listed(span_at(tile, key_in_tile), sight.list),
                      contains(sight.keys, block_key(tile, key_in_tile)));
  return all(tests);  // Unlike &&, it has no branches.
}
