// Lists the blocks that a dense mask shows to a tile, from the mask's summary; core/mask.hpp has
// its format. Without a summary, all blocks are listed, and all need the mask.
//
// A segment is a run of the summary's words. The key splits share out the blocks that it shows.
#include "mask.wgsl"
#include "pattern_range.wgsl"

const SUMMARY_KEYS = SUMMARY_BLOCKS * SUMMARY_BLOCK_KEYS;
const SHOWN_BLOCKS = (1u << SUMMARY_BLOCKS) - 1;

// key_list has the first key of each listed block, with 1 added if it needs masking. Then come the
// words of the segment, merged over the tile's rows.
const MERGED_AT = SEGMENT_LENGTH;
const MERGED_WORDS = SEGMENT_LENGTH / 2;

// So many that a split's share of their blocks is sure to fit in its list.
fn segment_words() -> u32 {
  let sharers = select(key_splits(), 1, has(SPLITS_BY_POSITION));
  return min(SEGMENT_LENGTH / SUMMARY_BLOCKS * sharers, MERGED_WORDS);
}

// If tiles are skipped only as a whole, what other rows see changes no bit of a row's result.
fn in_whole_tiles(blocks: u32) -> u32 {
  var shown = blocks;
  UNROLLED(level, 4) {
    let width = 1u << level;
    let low_halves = SHOWN_BLOCKS / ((1u << width) + 1);
    if width * SUMMARY_BLOCK_KEYS < TILE_KEYS {
      shown |= ((shown & low_halves) << width) | ((shown >> width) & low_halves);
    }
  }
  return shown;
}

fn load_summary(work: Work, head_in_group: u32, row: u32, word: u32) -> u32 {
  if !has(HAS_MASK_SUMMARY) { return 0xffffffffu; }
  let head = work.head_group * token_rows() + head_in_group;
  let address = element_address(call.mask_summary, work.sequence.index % call.masks.sequences.value,
                                head % call.masks.heads.value, row, word);
  return load_given_or_made(MASK_SUMMARY, address);
}

fn merge_summary(work: Work, seen: KeyRange, first_word: u32, words: u32) {
  let first_row = token_of(work, 0) / SUMMARY_QUERIES;
  let last_row = token_of(work, real_rows(work) - 1) / SUMMARY_QUERIES;
  let rows = select(last_row + 1 - first_row, 1, call.mask_summary.token_stride.x == 0);
  let heads = call.masks.tile_heads;
  for (var i = thread; i < words * rows * heads; i += WORKGROUP_THREADS) {
    let word = i % words;
    let reader = i / words;
    let bits = load_summary(work, reader % heads, first_row + reader / heads, first_word + word);
    var shown = bits & bits_between(seen.begin / SUMMARY_BLOCK_KEYS,
                                    divide_up(seen.end, SUMMARY_BLOCK_KEYS),
                                    (first_word + word) * SUMMARY_BLOCKS, SUMMARY_BLOCKS);
    if has(SPLITS_BY_POSITION) { shown = in_whole_tiles(shown); }
    atomicOr(&key_list[MERGED_AT + word], (bits & ~SHOWN_BLOCKS) | shown);
  }
}

// By their ranks among the blocks that the segment shows.
fn own_blocks(work: Work, blocks: u32) -> KeyRange {
  if has(SPLITS_BY_POSITION) { return KeyRange(0, blocks); }
  return KeyRange(blocks * work.split / key_splits(), blocks * (work.split + 1) / key_splits());
}

// Returns the number of places, which is keys in whole blocks.
fn list_shown_blocks(work: Work, ranges: TileRanges, first_word: u32, words: u32) -> u32 {
  workgroupBarrier();
  for (var i = thread; i < words; i += WORKGROUP_THREADS) {
    atomicStore(&key_list[MERGED_AT + i], 0);
  }
  workgroupBarrier();
  merge_summary(work, ranges.seen_by_any_row, first_word, words);
  workgroupBarrier();

  // Each thread lists the blocks of a few neighbouring words.
  let run = divide_up(words, WORKGROUP_THREADS);
  let run_start = thread * run;
  var rank = 0u;
  var blocks = 0u;
  for (var word = 0u; word < words; word++) {
    if word == run_start { rank = blocks; }
    blocks += countOneBits(listed(MERGED_AT + word) & SHOWN_BLOCKS);
  }
  let own = own_blocks(work, blocks);
  for (var word = run_start; word < min(run_start + run, words); word++) {
    let bits = listed(MERGED_AT + word);
    for (var left = bits & SHOWN_BLOCKS; left != 0; left &= left - 1) {
      let block = firstTrailingBit(left);
      let key = (first_word + word) * SUMMARY_KEYS + block * SUMMARY_BLOCK_KEYS;
      let is_mixed = ((bits >> (SUMMARY_BLOCKS + block)) & 1) |
                     u32(!contains_all(ranges.seen_by_all_rows, key, SUMMARY_BLOCK_KEYS));
      if contains(own, rank) { atomicStore(&key_list[rank - own.begin], key + is_mixed); }
      rank++;
    }
  }
  return in_common(vec4u(own.end - own.begin)).x * SUMMARY_BLOCK_KEYS;
}

// These take a place of the listed segment.
fn needs_masking(place: u32) -> bool { return (listed(place / SUMMARY_BLOCK_KEYS) & 1) != 0; }

fn shown_key_at(place: u32) -> u32 {
  return (listed(place / SUMMARY_BLOCK_KEYS) & ~1u) + place % SUMMARY_BLOCK_KEYS;
}
