// The key walk: which tiles of keys a workgroup visits, and which of their keys a row sees.
//
// A walk runs over numbered places, each with a key. In dense attention the place is the key. A
// sparse walk lists its places in workgroup memory, a stretch at a time, and numbers each stretch
// from zero. Under a dense mask a range is walked in runs of the tiles that show anything. Key
// splits share out a range, an index list, or each stretch of blocks.
#include "common.wgsl"
#include "walk_blocks.wgsl"
#include "walk_indices.wgsl"
#include "walk_mask.wgsl"

const NO_STRETCH = 0xffffffffu;

var<workgroup> walk_tile: array<atomic<u32>, 4 * WALK_TILE_VECTORS>;

fn listed(word: u32) -> u32 { return atomicLoad(&walk_tile[word]); }

struct KeyWalk {
  ranges: TileRanges,
  places: KeyRange,    // This workgroup's.
  interior: KeyRange,  // Places that every row sees. Blocks are marked one by one instead.
  stretch: u32,        // Where the listed one starts.
  next_stretch: u32,
  stand_in: u32,       // For what an index list hides.
  tiles_left: u32,     // Of a masked stretch, as bits.
}

// Less than a tile, so that a short walk reaches more of the splits.
const SHARE_STEP = select(16, SPAN_KEYS, KEY_WALK == WALK_BLOCKS);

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

fn with_shown_run(work: Work, ended: KeyWalk) -> KeyWalk {
  var walk = ended;
  let end = share_of(walk.ranges.seen_by_any_row, work.split).end;
  workgroupBarrier();
  if walk.tiles_left == 0 {
    walk.stretch = walk.next_stretch;
    walk.next_stretch += MASK_STRETCH_KEYS;
    walk.tiles_left = shown_tiles(work, KeyRange(walk.stretch, min(walk.next_stretch, end)));
  }
  // Adding the lowest bit carries through the first run of ones.
  let carried = walk.tiles_left + (walk.tiles_left & (~walk.tiles_left + 1));
  let run = walk.tiles_left & ~carried;
  let begin = walk.stretch + select(firstTrailingBit(run), 0, run == 0) * TILE_KEYS;
  walk.places = KeyRange(begin, min(begin + countOneBits(run) * TILE_KEYS, end));
  walk.tiles_left &= carried;
  if walk.tiles_left == 0 && walk.next_stretch >= end { walk.next_stretch = NO_STRETCH; }
  return walk;
}

fn list_stretch(work: Work, ended: KeyWalk) -> KeyWalk {
  if KEY_WALK == WALK_RANGE { return with_shown_run(work, ended); }
  let ranges = ended.ranges;
  let first = ended.next_stretch;
  if KEY_WALK == WALK_BLOCKS {
    let listing = list_blocks(work, ranges, first);
    let places = share_of(KeyRange(0, listing.places), work.split);
    return KeyWalk(ranges, places, KeyRange(), first, listing.next_stretch, 0, 0);
  }
  let list_end = own_indices(work).end;
  let end = min(first + STRETCH_LENGTH, list_end);
  let listing = list_indices(work, ranges.seen_by_any_row, KeyRange(first, end));
  return KeyWalk(ranges, KeyRange(0, listing.places),
                 KeyRange(0, select(listing.places, 0, listing.has_gaps)),
                 first, select(NO_STRETCH, end, end < list_end), listing.lowest_key, 0);
}

fn has_stretches() -> bool { return KEY_WALK != WALK_RANGE || is_given(MASK); }
fn has_places(walk: KeyWalk) -> bool { return walk.places.begin != walk.places.end; }

// The next stretch that has places for this workgroup. If there is none, the result has none.
fn continued(work: Work, ended: KeyWalk) -> KeyWalk {
  var walk = ended;
  walk.places = KeyRange();
  while has_stretches() && !has_places(walk) && walk.next_stretch != NO_STRETCH {
    walk = list_stretch(work, walk);
  }
  return walk;
}

fn plan_walk(work: Work) -> KeyWalk {
  let ranges = find_ranges(work);
  var walk = KeyWalk(ranges, KeyRange(), ranges.seen_by_all_rows, 0, NO_STRETCH, 0, 0);
  if KEY_WALK == WALK_RANGE {
    walk.places = share_of(ranges.seen_by_any_row, work.split);
    walk.interior.end = min(walk.interior.end, walk.places.end);
    if !has_stretches() { return walk; }
    if has_places(walk) { walk.next_stretch = walk.places.begin; }
  } else if real_rows(work) != 0 {
    walk.next_stretch = select(own_indices(work).begin,
                               ranges.seen_by_any_row.begin >> call.blocks.size_bits,
                               KEY_WALK == WALK_BLOCKS);
  }
  return continued(work, walk);
}

struct KeyTile {
  walk: KeyWalk,
  first_place: u32,
}

fn first_tile(walk: KeyWalk) -> KeyTile { return KeyTile(walk, walk.places.begin); }
fn next_tile(tile: KeyTile) -> KeyTile { return KeyTile(tile.walk, tile.first_place + TILE_KEYS); }
fn is_valid(tile: KeyTile) -> bool { return tile.first_place < tile.walk.places.end; }

// A tile may reach into the next split's share, or past the walk's end.
fn own_places(tile: KeyTile) -> u32 {
  return min(tile.walk.places.end - tile.first_place, TILE_KEYS);
}

fn place_at(tile: KeyTile, key_in_tile: u32) -> u32 {
  return min(tile.first_place + key_in_tile, tile.walk.places.end - 1);
}

// The first place of a span, or of the walk's last. Where a tile is one span, that is a constant.
fn span_at(tile: KeyTile, key_in_tile: u32) -> u32 {
  let span = select(key_in_tile / SPAN_KEYS, 0, SPAN_KEYS == TILE_KEYS);
  return min(tile.first_place + span * SPAN_KEYS, tile.walk.places.end - SPAN_KEYS);
}

fn block_key(tile: KeyTile, key_in_tile: u32) -> u32 {
  return block_key_at(span_at(tile, key_in_tile), tile.walk.stretch) + key_in_tile % SPAN_KEYS;
}

// Whether some row does not see some key of the tile.
fn is_on_boundary(tile: KeyTile) -> bool {
  if KEY_WALK != WALK_BLOCKS {
    return !contains_all(tile.walk.interior, tile.first_place, TILE_KEYS);
  }
  var is_partial = own_places(tile) < TILE_KEYS;
  UNROLLED(span, TILE_KEYS / SPAN_KEYS) {
    is_partial |= is_partly_hidden(span_at(tile, span * SPAN_KEYS));
  }
  return is_partial;
}

// The key to read for a place in a tile. Keys that no row sees may hold NaN, so one that is seen
// stands in, with a weight of zero. That also makes it safe to fetch one tile too many.
fn readable_key(tile: KeyTile, key_in_tile: u32) -> u32 {
  if KEY_WALK == WALK_RANGE { return place_at(tile, key_in_tile); }
  if KEY_WALK == WALK_INDICES {
    // As signed numbers, NO_KEY is below the stand-in and no key is.
    return u32(max(i32(listed(place_at(tile, key_in_tile))), i32(tile.walk.stand_in)));
  }
  let seen = tile.walk.ranges.seen_by_any_row;
  return clamp(block_key(tile, key_in_tile), seen.begin, seen.end - 1);
}

// What decides which keys one row sees.
struct Sight {
  keys: KeyRange,
  list: u32,
}

fn sight_of(work: Work, row_in_tile: u32, tile: KeyTile) -> Sight {
  let position = position_of(work, row_in_tile);
  let keys = visible_keys(work, position);
  if KEY_WALK == WALK_BLOCKS { return Sight(keys, list_of(work, row_in_tile, position)); }
  let end = tile.walk.places.end;
  return Sight(KeyRange(min(keys.begin, end), min(keys.end, end)), 0);
}

// `&`, unlike `&&`, has no branches.
fn sees(sight: Sight, tile: KeyTile, key_in_tile: u32) -> bool {
  if KEY_WALK == WALK_RANGE { return contains(sight.keys, tile.first_place + key_in_tile); }
  let is_own = key_in_tile < own_places(tile);
  if KEY_WALK == WALK_INDICES { return is_own & (listed(place_at(tile, key_in_tile)) != NO_KEY); }
  return is_own & is_listed(span_at(tile, key_in_tile), sight.list) &
         contains(sight.keys, block_key(tile, key_in_tile));
}
