// Finds the tiles of keys that a dense mask does not hide wholly. A stretch has a tile for each bit
// of a word.

const uint MASK_STRETCH_KEYS = 32 * TILE_KEYS;

uint load_mask(Address mask_row, uint key) {
  return load_bits(advance(mask_row, key, call.mask.channel_stride));
}

bool has_boolean_mask() { return call.mask.format == FORMAT_BOOL; }

// The lowest finite value hides a key, and so does -inf, whose bits are the next. False is the next
// after ~0. All formats share one test, as a branch would keep loads from running together.
bool hides(uint mask_bits) {
  bool is_f32 = call.mask.format == FORMAT_F32;
  uint element = has_boolean_mask() ? 0xffu : is_f32 ? ~0u : 0xffffu;
  uint lowest_half = call.mask.format == FORMAT_F16 ? 0xfbffu : 0xff7fu;
  uint lowest = has_boolean_mask() ? ~0u : is_f32 ? 0xff7fffffu : lowest_half;
  uint spared = uint(has(ADDS_LOWEST_MASK_VALUE));
  return (mask_bits & element) - (lowest + spared) < 2 - spared;
}

// Whether the row sees one of eight keys, `spacing` apart. The last stands in for those past it.
bool sees_any(Work work, uint row_in_tile, KeyRange keys, uint spacing) {
  Address mask_row = row_address(call.mask, find_row(work, row_in_tile));
  uint seen = 0;
  UNROLLED(i, 8)
    seen |= uint(!hides(load_mask(mask_row, min(keys.begin + i * spacing, keys.end - 1))));
  return seen != 0;
}

KeyRange keys_of_tile(KeyRange stretch, uint tile) {
  uint begin = stretch.begin + tile * TILE_KEYS;
  return KeyRange(begin, min(begin + TILE_KEYS, stretch.end));
}

// Most tiles that show anything do so to their first or last row, so these are sampled first.
uint sample_tiles(Work work, KeyRange stretch, uint tiles) {
  uint shown = 0;
  [[dont_unroll]] for (uint i = gl_LocalInvocationIndex; i < 2 * tiles; i += WORKGROUP_THREADS) {
    uint row = i % 2 * (real_rows(work) - 1);
    if (sees_any(work, row, keys_of_tile(stretch, i / 2), divide_up(TILE_KEYS, 7)))
      shown |= 1u << i / 2;
  }
  return shown;
}

uint search_tiles(Work work, KeyRange stretch, uint tiles_in_doubt) {
  const uint ROW_CHUNKS = (TILE_KEYS + 7) / 8;
  // Rows that a broadcast makes alike are read only once.
  uint heads = call.sizes.group_size.value, last_row = real_rows(work) - 1;
  if (call.mask.token_stride == uvec2(0)) last_row = min(last_row, heads - 1);
  uint row_step = call.mask.head_stride == uvec2(0) ? heads : 1;
  uint chunks = (divide_up(last_row, row_step) + 1) * ROW_CHUNKS, shown = 0;
  [[dont_unroll]] for (uint left = tiles_in_doubt; left != 0; left &= left - 1) {
    uint tile = findLSB(left);
    KeyRange keys = keys_of_tile(stretch, tile);
    [[dont_unroll]] for (uint i = gl_LocalInvocationIndex; i < chunks; i += WORKGROUP_THREADS) {
      KeyRange chunk = KeyRange(keys.begin + i % ROW_CHUNKS * 8, keys.end);
      if (sees_any(work, min(i / ROW_CHUNKS * row_step, last_row), chunk, 1)) shown |= 1u << tile;
    }
  }
  return shown;
}

uint pooled_in(uint word, uint own_tiles) {
  if (own_tiles != 0) atomicOr(walk_tile[word], own_tiles);
  barrier();
  return in_common(walk_tile[word]);
}

// A barrier has to come first.
uint shown_tiles(Work work, KeyRange stretch) {
  uint tiles = divide_up(stretch.end - stretch.begin, TILE_KEYS);
  if (tiles <= 2) return (1u << tiles) - 1;  // The search would take about as long as they do.
  if (gl_LocalInvocationIndex < 2) walk_tile[gl_LocalInvocationIndex] = 0;
  barrier();
  uint sampled = pooled_in(0, sample_tiles(work, stretch, tiles));
  return sampled |
         pooled_in(1, search_tiles(work, stretch, bitfieldExtract(~sampled, 0, int(tiles))));
}
