// Finds the tiles of keys that a dense mask does not hide wholly. A stretch has a tile for each bit
// of a word.
#include "walk_range.wgsl"

const MASK_STRETCH_KEYS = 32 * TILE_KEYS;

fn load_mask(mask_row: u32, key: u32) -> u32 {
  return load_bits(MASK, mask_row + key * call.mask.channel_stride.x);
}

// The lowest finite value hides a key, and so does -inf, whose bits are the next.
fn hides(mask_bits: u32) -> bool {
  if MASK.format == FORMAT_BOOL { return (mask_bits & 0xffu) == 0; }
  let spared = u32(has(ADDS_LOWEST_MASK_VALUE));
  if MASK.format == FORMAT_F32 { return mask_bits - (0xff7fffffu + spared) < 2 - spared; }
  let lowest = select(0xff7fu, 0xfbffu, MASK.format == FORMAT_F16);
  return (mask_bits & 0xffffu) - (lowest + spared) < 2 - spared;
}

// Whether the row sees one of eight keys, `spacing` apart. The last stands in for those past it.
fn sees_any(work: Work, row_in_tile: u32, keys: KeyRange, spacing: u32) -> bool {
  let mask_row = address_of(call.mask, find_row(work, row_in_tile));
  var is_seen = false;
  UNROLLED(i, 8) {
    is_seen |= !hides(load_mask(mask_row, min(keys.begin + i * spacing, keys.end - 1)));
  }
  return is_seen;
}

fn keys_of_tile(stretch: KeyRange, tile: u32) -> KeyRange {
  let begin = stretch.begin + tile * TILE_KEYS;
  return KeyRange(begin, min(begin + TILE_KEYS, stretch.end));
}

// Most tiles that show anything do so to their first or last row, so these are sampled first.
fn sample_tiles(work: Work, stretch: KeyRange, tiles: u32) -> u32 {
  var shown = 0u;
  for (var i = thread; i < 2 * tiles; i += WORKGROUP_THREADS) {
    let row = i % 2 * (real_rows(work) - 1);
    if sees_any(work, row, keys_of_tile(stretch, i / 2), divide_up(TILE_KEYS, 7)) {
      shown |= 1u << (i / 2);
    }
  }
  return shown;
}

fn search_tiles(work: Work, stretch: KeyRange, tiles_in_doubt: u32) -> u32 {
  let row_chunks = divide_up(TILE_KEYS, 8);
  // Rows that a broadcast makes alike are read only once.
  var last_row = real_rows(work) - 1;
  if call.mask.token_stride.x == 0 { last_row = min(last_row, token_rows() - 1); }
  let row_step = select(1, token_rows(), call.mask.head_stride.x == 0);
  let chunks = (divide_up(last_row, row_step) + 1) * row_chunks;
  var shown = 0u;
  for (var left = tiles_in_doubt; left != 0; left &= left - 1) {
    let tile = firstTrailingBit(left);
    let keys = keys_of_tile(stretch, tile);
    for (var i = thread; i < chunks; i += WORKGROUP_THREADS) {
      let chunk = KeyRange(keys.begin + i % row_chunks * 8, keys.end);
      if sees_any(work, min(i / row_chunks * row_step, last_row), chunk, 1) { shown |= 1u << tile; }
    }
  }
  return shown;
}

fn pooled(own_tiles: u32) -> u32 {
  if own_tiles != 0 { atomicOr(&walk_tile[0], own_tiles); }
  workgroupBarrier();
  return in_common(vec4u(listed(0))).x;
}

// A barrier has to come first.
fn shown_tiles(work: Work, stretch: KeyRange) -> u32 {
  let tiles = divide_up(stretch.end - stretch.begin, TILE_KEYS);
  if tiles <= 2 { return (1u << tiles) - 1; }  // The search would take about as long as they do.
  if thread == 0 { atomicStore(&walk_tile[0], 0); }
  workgroupBarrier();
  let sampled = pooled(sample_tiles(work, stretch, tiles));
  return pooled(search_tiles(work, stretch, extractBits(~sampled, 0, tiles)));
}
