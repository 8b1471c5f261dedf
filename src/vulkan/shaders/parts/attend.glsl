// The parts that every attention kernel is made of.
#include "work.glsl"

#include "key_iterator.glsl"
#include "dequantize.glsl"
#include "cache.glsl"
#include "score.glsl"
#include "epilogue.glsl"

void store_empty_split(Work work) {
  for (uint row = gl_LocalInvocationIndex; row < TILE_ROWS; row += WORKGROUP_THREADS)
    start_partial_epilogue(find_row(work, row), work.split, NO_KEYS, true);
}

// What stood in for a bad page may be another user's text, so the workgroup's sums are dropped.
bool exit_on_bad_page(Work work) {
  if (!any_thread_met_bad_page() || has(MASKS_MISSING_PAGES)) return false;
  report(FAULT_PAGE);
  if (call.sizes.key_splits.value > 1) store_empty_split(work);
  return true;
}

// Much of a ragged grid has no rows.
bool has_no_rows(Work work) { return IS_RAGGED != 0 && stored_rows(work) == 0; }

// Much of a grid made for a longer cache has no keys. This does what little an idle workgroup has
// to.
bool exit_if_no_keys(Work work, KeyIterator iterator) {
  if (has_no_rows(work)) return true;
  bool has_to_finish = call.sizes.key_splits.value == 1 || has(REDUCES_OWN_SPLITS);
  if (is_valid(first_tile(iterator)) || has_to_finish) return false;
  store_empty_split(work);
  return true;
}

// The chunk of a tile that this thread moves in one of its fetches.
struct TileChunk {
  uint row;
  uint chunk;
  bool exists;
};

TileChunk tile_chunk(uint fetch, uint rows, uint row_chunks) {
  uint thread = gl_LocalInvocationIndex, index = fetch * WORKGROUP_THREADS + thread;
  bool all_exist = (fetch + 1) * WORKGROUP_THREADS <= rows * row_chunks;
  bool exists = all_exist || index < rows * row_chunks;
  // Spelled out so that the compiler sees that such fetches differ by constants.
  if (WORKGROUP_THREADS % row_chunks == 0) {
    return TileChunk(fetch * (WORKGROUP_THREADS / row_chunks) + thread / row_chunks,
                     thread % row_chunks, exists);
  }
  return TileChunk(index / row_chunks, index % row_chunks, exists);
}

// This waits for the page table.
Slot slot_at(CacheHead head, KeyTile tile, uint key_in_tile) {
  return locate(head, readable_key(tile, min(key_in_tile, TILE_KEYS - 1)));
}
