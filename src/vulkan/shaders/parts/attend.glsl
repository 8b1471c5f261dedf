// The parts that every attention kernel is made of.
#include "work.glsl"

#include "walk.glsl"
#include "dequantize.glsl"
#include "cache.glsl"
#include "score.glsl"
#include "epilogue.glsl"

void store_empty_split(Work work) {
  for (uint row = gl_LocalInvocationIndex; row < TILE_ROWS; row += WORKGROUP_THREADS)
    end_partial_row(find_row(work, row), work.split, NO_KEYS, true);
}

// What stood in for a bad page may be another user's text, so the workgroup's sums are dropped.
bool finish_if_misled(Work work) {
  if (!any_thread_met_bad_page() || has(MASKS_MISSING_PAGES)) return false;
  report(FAULT_PAGE);
  if (call.sizes.key_splits.value > 1) store_empty_split(work);
  return true;
}

// Much of a ragged grid has no rows.
bool is_spare(Work work) { return IS_RAGGED != 0 && stored_rows(work) == 0; }

// Much of a grid made for a longer cache has no keys. This does what little an idle workgroup has
// to.
bool finish_if_idle(Work work, KeyWalk walk) {
  if (is_spare(work)) return true;
  bool has_to_finish = call.sizes.key_splits.value == 1 || has(JOINS_OWN_SPLITS);
  if (is_valid(first_tile(walk)) || has_to_finish) return false;
  store_empty_split(work);
  return true;
}
