// The parts that every attention kernel is made of.
#include "cache.wgsl"
#include "epilogue.wgsl"
#include "score.wgsl"
#include "key_iterator.wgsl"

var<workgroup> common_work: Work;  // See common.wgsl.

fn find_work(position: vec3u) -> Work {
  check_starts(position);
  check_key_starts(position);
  if thread == 0 {
    common_work = work_at(position);
    atomicStore(&bad_pages, 0);  // wgpu-native does not zero workgroup memory.
  }
  return workgroupUniformLoad(&common_work);
}

fn key_at(work: Work, tile: KeyTile, key_in_tile: u32) -> CachedKey {
  return locate(work, readable_key(tile, key_in_tile));
}

fn store_empty_split(work: Work) {
  for (var row = thread; row < TILE_ROWS; row += WORKGROUP_THREADS) {
    _ = start_partial_epilogue(find_row(work, row), work.split, NO_KEYS, true);
  }
}

// What stood in for a bad page may be another user's text, so the workgroup's sums are dropped.
fn exit_on_bad_page(work: Work) -> bool {
  if !any_thread_met_bad_page() || (call.options.flags & MASKS_MISSING_PAGES) != 0 { return false; }
  report(FAULT_PAGE);
  if is_split() { store_empty_split(work); }
  return true;
}

// Much of a ragged grid has no rows, and much of one made for a longer cache has no keys. This does
// what little such a workgroup has to.
fn exit_if_no_keys(work: Work, iterator: KeyIterator) -> bool {
  let stored = work.sequence.stored;
  let stored_rows = (stored.first + stored.count) * token_rows();
  if IS_RAGGED != 0 && (stored.count == 0 || work.first_row >= stored_rows) { return true; }
  if has_places(iterator) || !is_split() { return false; }
  store_empty_split(work);
  return true;
}

// The chunk of a tile that this thread moves in one of its fetches.
struct TileChunk {
  row: u32,
  chunk: u32,
  exists: bool,
}

fn tile_chunk(fetch: u32, rows: u32, row_chunks: u32) -> TileChunk {
  let index = fetch * WORKGROUP_THREADS + thread;
  let all_exist = (fetch + 1) * WORKGROUP_THREADS <= rows * row_chunks;
  var place =
      TileChunk(index / row_chunks, index % row_chunks, all_exist || index < rows * row_chunks);
  // Spelled out so that the compiler sees that such fetches differ by constants.
  if WORKGROUP_THREADS % row_chunks == 0 {
    place.row = fetch * (WORKGROUP_THREADS / row_chunks) + thread / row_chunks;
    place.chunk = thread % row_chunks;
  }
  if !place.exists { place.row = 0; }
  return place;
}
