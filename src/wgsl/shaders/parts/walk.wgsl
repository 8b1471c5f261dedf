// The key walk: which tiles of keys a workgroup visits, and which of their keys a row sees.
//
// A walk runs over numbered places, each with a key. In dense attention the place is the key. A
// sparse walk lists its places in workgroup memory, a stretch at a time, and numbers each stretch
// from zero. Key splits share out a range, an index list, or each stretch of blocks.
#include "common.wgsl"
#include "walk_blocks.wgsl"
#include "walk_indices.wgsl"
#include "walk_mask.wgsl"

const NO_STRETCH = 0xffffffffu;
const WALKS_BLOCKS = KEY_WALK == WALK_BLOCKS || KEY_WALK == WALK_MASK;

var<workgroup> walk_tile: array<atomic<u32>, 4 * WALK_TILE_VECTORS>;

fn listed(word: u32) -> u32 { return atomicLoad(&walk_tile[word]); }

// A word of a tensor that the caller gave, or else that an earlier pass left in the scratch, whose
// slot holds vectors.
fn load_given_or_made(seat: Seat, address: u32) -> u32 {
  if is_given(seat) { return load_u32(seat, address); }
  return load_vector(SCRATCH.slot, address / 16)[address / 4 % 4];
}

struct KeyWalk {
  ranges: TileRanges,
  places: KeyRange,    // This workgroup's.
  interior: KeyRange,  // Places that every row sees. Blocks are marked one by one instead.
  stretch: u32,        // Where the listed one starts.
  next_stretch: u32,
  stand_in: u32,       // For what an index list hides.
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

fn list_stretch(work: Work, ended: KeyWalk) -> KeyWalk {
  let ranges = ended.ranges;
  let first = ended.next_stretch;
  if KEY_WALK == WALK_MASK {
    let last_end = divide_up(ranges.seen_by_any_row.end, SUMMARY_KEYS);
    let end = min(first + stretch_words(), last_end);
    let places = KeyRange(0, list_shown_blocks(work, ranges, first, end - first));
    return KeyWalk(ranges, places, KeyRange(), first, select(NO_STRETCH, end, end < last_end), 0);
  }
  if KEY_WALK == WALK_BLOCKS {
    let listing = list_blocks(work, ranges, first);
    let places = share_of(KeyRange(0, listing.places), work.split);
    return KeyWalk(ranges, places, KeyRange(), first, listing.next_stretch, 0);
  }
  let list_end = own_indices(work).end;
  let end = min(first + STRETCH_LENGTH, list_end);
  let listing = list_indices(work, ranges.seen_by_any_row, KeyRange(first, end));
  return KeyWalk(ranges, KeyRange(0, listing.places),
                 KeyRange(0, select(listing.places, 0, listing.needs_masking)),
                 first, select(NO_STRETCH, end, end < list_end), listing.lowest_key);
}

fn has_places(walk: KeyWalk) -> bool { return walk.places.begin != walk.places.end; }

// The next stretch that has places for this workgroup. If there is none, the result has none.
fn continued(work: Work, ended: KeyWalk) -> KeyWalk {
  var walk = ended;
  walk.places = KeyRange();
  while KEY_WALK != WALK_RANGE && !has_places(walk) && walk.next_stretch != NO_STRETCH {
    walk = list_stretch(work, walk);
  }
  return walk;
}

fn plan_walk(work: Work) -> KeyWalk {
  let ranges = find_ranges(work);
  var walk = KeyWalk(ranges, KeyRange(), ranges.seen_by_all_rows, 0, NO_STRETCH, 0);
  if KEY_WALK == WALK_RANGE {
    walk.places = share_of(ranges.seen_by_any_row, work.split);
    walk.interior.end = min(walk.interior.end, walk.places.end);
    return walk;
  }
  if KEY_WALK == WALK_MASK {
    var seen = ranges.seen_by_any_row;
    let by_all = ranges.seen_by_all_rows;
    if has(SPLITS_BY_POSITION) { seen = share_of(seen, work.split); }
    walk.ranges = TileRanges(seen, within(seen, i32(by_all.begin), i32(by_all.end)));
    if seen.begin != seen.end { walk.next_stretch = seen.begin / SUMMARY_KEYS; }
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
  let span = span_at(tile, key_in_tile);
  if KEY_WALK == WALK_MASK { return shown_key_at(span) + key_in_tile % SPAN_KEYS; }
  return block_key_at(span, tile.walk.stretch) + key_in_tile % SPAN_KEYS;
}

// Whether some row does not see some key of the tile, or the mask may add to a score.
fn is_on_boundary(tile: KeyTile) -> bool {
  if !WALKS_BLOCKS { return !contains_all(tile.walk.interior, tile.first_place, TILE_KEYS); }
  if KEY_WALK == WALK_BLOCKS && IS_MASKED { return true; }
  var is_partial = own_places(tile) < TILE_KEYS;
  UNROLLED(i, TILE_KEYS / SPAN_KEYS) {
    let span = span_at(tile, i * SPAN_KEYS);
    if KEY_WALK == WALK_MASK {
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
  let token = token_of(work, row_in_tile);
  let keys = visible_keys(work.entry, token);
  if KEY_WALK == WALK_BLOCKS {
    return Sight(keys, list_of(work, row_in_tile, position_of(work.entry, token)));
  }
  if KEY_WALK == WALK_MASK {
    return Sight(within(tile.walk.ranges.seen_by_any_row, i32(keys.begin), i32(keys.end)), 0);
  }
  let end = tile.walk.places.end;
  return Sight(KeyRange(min(keys.begin, end), min(keys.end, end)), 0);
}

// The mask is applied apart. `&`, unlike `&&`, has no branches.
fn sees(sight: Sight, tile: KeyTile, key_in_tile: u32) -> bool {
  if KEY_WALK == WALK_RANGE { return contains(sight.keys, tile.first_place + key_in_tile); }
  let is_own = key_in_tile < own_places(tile);
  if KEY_WALK == WALK_INDICES { return is_own & (listed(place_at(tile, key_in_tile)) != NO_KEY); }
  let is_in_range = is_own & contains(sight.keys, block_key(tile, key_in_tile));
  if KEY_WALK == WALK_MASK { return is_in_range; }
  return is_in_range & is_listed(span_at(tile, key_in_tile), sight.list);
}
