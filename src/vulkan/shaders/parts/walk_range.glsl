// The key walk of dense attention: one range, from the first key that any row of the tile sees to
// the last, or this workgroup's share of it.

struct KeyRange {
  uint begin;
  uint end;
};

KeyRange visible_keys(Work work, int position) {
  int kv_length = int(work.entry.kv_length);
  int end = has(IS_CAUSAL) ? clamp(position + 1, 0, kv_length) : kv_length;
  int begin = call.options.window != 0 ? clamp(position + 1 - call.options.window, 0, end) : 0;
  return KeyRange(uint(begin), uint(end));
}

bool contains(KeyRange range, uint key) { return key - range.begin < range.end - range.begin; }

struct KeyWalk {
  KeyRange keys;
  KeyRange seen_by_all_rows;
};

// Less than a tile, so that a short walk reaches more of the splits.
const uint SHARE_STEP = 16;

// The shares come from the real length, so a grid made for a longer cache stays balanced.
KeyRange share_of(KeyRange keys, uint split) {
  uint even_share = divide_up(keys.end - keys.begin, call.sizes.key_splits);
  uint share = divide_up(max(even_share, call.options.min_split_keys), SHARE_STEP) * SHARE_STEP;
  uint begin = min(keys.begin + split * share, keys.end);
  return KeyRange(begin, min(begin + share, keys.end));
}

KeyWalk plan_walk(Work work) {
  uint first_token = divide(work.first_row, call.sizes.group_size);
  uint end_token =
      min(divide_up(work.first_row + TILE_ROWS, call.sizes.group_size), work.entry.q_length);
  KeyRange first = visible_keys(work, work.entry.query_offset + int(first_token));
  KeyRange last = visible_keys(work, work.entry.query_offset + int(end_token) - 1);
  KeyRange keys = first_token < end_token ? KeyRange(first.begin, last.end) : KeyRange(0, 0);
  keys = share_of(keys, work.split);
  return KeyWalk(keys, KeyRange(last.begin, min(first.end, keys.end)));
}

struct KeyTile {
  uint first_key;
  uint walk_end;
  bool on_boundary;  // Some row does not see some key of the tile.
};

KeyTile tile_at(KeyWalk walk, uint first_key) {
  bool is_interior = first_key >= walk.seen_by_all_rows.begin &&
                     first_key + TILE_KEYS <= walk.seen_by_all_rows.end;
  return KeyTile(first_key, walk.keys.end, !is_interior);
}

KeyTile first_tile(KeyWalk walk) { return tile_at(walk, walk.keys.begin); }
KeyTile next_tile(KeyWalk walk, KeyTile tile) { return tile_at(walk, tile.first_key + TILE_KEYS); }
bool is_valid(KeyTile tile) { return tile.first_key < tile.walk_end; }

// A tile may reach into the next split's share.
KeyRange visible_keys(Work work, int position, KeyTile tile) {
  KeyRange visible = visible_keys(work, position);
  return KeyRange(min(visible.begin, tile.walk_end), min(visible.end, tile.walk_end));
}

// The key to read for a place in a tile. Past the walk's end the cache may hold NaN, so the last
// key stands in, with a weight of zero. That also makes it safe to fetch one tile too many.
uint readable_key(KeyTile tile, uint key_in_tile) {
  return min(tile.first_key + key_in_tile, tile.walk_end - 1);
}
