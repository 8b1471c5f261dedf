// Lists the blocks that a dense mask shows to a tile, from the mask's summary; core/mask.hpp has
// its format. Without a summary, all blocks are listed, and all need the mask.
//
// A segment is a run of the summary's words. The key splits share out the blocks that it shows.

const uint SUMMARY_KEYS = SUMMARY_BLOCKS * SUMMARY_BLOCK_KEYS;
const uint SHOWN_BLOCKS = (1u << SUMMARY_BLOCKS) - 1;

// key_list has the first key of each listed block, with 1 added if it needs masking. Then come the
// words of the segment, merged over the tile's rows.
const uint MERGED_AT = SEGMENT_LENGTH;
const uint MERGED_WORDS = SEGMENT_LENGTH / 2;

// So many that a split's share of their blocks is sure to fit in its list.
uint segment_words() {
  uint sharers = has(SPLITS_BY_POSITION) ? 1 : call.sizes.key_splits.value;
  return min(SEGMENT_LENGTH / SUMMARY_BLOCKS * sharers, MERGED_WORDS);
}

// If tiles are skipped only as a whole, what other rows see changes no bit of a row's result.
uint in_whole_tiles(uint shown) {
  UNROLLED(level, 4) {
    uint width = 1u << level, low_halves = SHOWN_BLOCKS / ((1u << width) + 1);
    if (width * SUMMARY_BLOCK_KEYS < TILE_KEYS)
      shown |= (shown & low_halves) << width | (shown >> width & low_halves);
  }
  return shown;
}

uint load_summary(Work work, uint head_in_group, uint row, uint word) {
  if (!has(HAS_MASK_SUMMARY)) return ~0u;
  uint head = work.head_group * call.sizes.group_size.value + head_in_group;
  Address words =
      row_address(call.mask_summary, remainder(work.sequence.index, call.masks.sequences),
                  remainder(head, call.masks.heads), row);
  return InputWord(advance(words, word, call.mask_summary.channel_stride)).bits;
}

void merge_summary(Work work, KeyRange seen, uint first_word, uint words) {
  uint first_row = token_of(work, 0) / SUMMARY_QUERIES, heads = call.masks.tile_heads;
  uint rows = token_of(work, real_rows(work) - 1) / SUMMARY_QUERIES + 1 - first_row;
  if (call.mask_summary.token_stride == uvec2(0)) rows = 1;
  [[dont_unroll]] for (uint i = gl_LocalInvocationIndex; i < words * rows * heads;
                       i += WORKGROUP_THREADS) {
    uint word = i % words, reader = i / words;
    uint bits = load_summary(work, reader % heads, first_row + reader / heads, first_word + word);
    uint shown = bits & bits_between(seen.begin / SUMMARY_BLOCK_KEYS,
                                     divide_up(seen.end, SUMMARY_BLOCK_KEYS),
                                     (first_word + word) * SUMMARY_BLOCKS, SUMMARY_BLOCKS);
    if (has(SPLITS_BY_POSITION)) shown = in_whole_tiles(shown);
    atomicOr(key_list[MERGED_AT + word], (bits & ~SHOWN_BLOCKS) | shown);
  }
}

// By their ranks among the blocks that the segment shows.
KeyRange own_blocks(Work work, uint blocks) {
  if (has(SPLITS_BY_POSITION)) return KeyRange(0, blocks);
  return KeyRange(divide(blocks * work.split, call.sizes.key_splits),
                  divide(blocks * (work.split + 1), call.sizes.key_splits));
}

// These two return the number of places, which is keys in whole blocks. A call without a summary is
// short, and every barrier counts.
uint list_all_blocks(Work work, KeyRange seen, uint first_word, uint words) {
  uint first = max(seen.begin / SUMMARY_BLOCK_KEYS, first_word * SUMMARY_BLOCKS);
  uint end = min(divide_up(seen.end, SUMMARY_BLOCK_KEYS), (first_word + words) * SUMMARY_BLOCKS);
  KeyRange own = own_blocks(work, end - first);
  for (uint i = gl_LocalInvocationIndex; i < own.end - own.begin; i += WORKGROUP_THREADS)
    key_list[i] = (first + own.begin + i) * SUMMARY_BLOCK_KEYS + 1;
  barrier();
  return in_common(own.end - own.begin) * SUMMARY_BLOCK_KEYS;
}

uint list_shown_blocks(Work work, TileRanges ranges, uint first_word, uint words) {
  barrier();
  // Tall tiles have no register to spare for a second path.
  if (ROW_BLOCKS < 2 && !has(HAS_MASK_SUMMARY | SPLITS_BY_POSITION))
    return list_all_blocks(work, ranges.seen_by_any_row, first_word, words);
  for (uint i = gl_LocalInvocationIndex; i < words; i += WORKGROUP_THREADS)
    key_list[MERGED_AT + i] = 0;
  barrier();
  merge_summary(work, ranges.seen_by_any_row, first_word, words);
  barrier();

  // Each thread lists the blocks of a few neighbouring words.
  uint run = divide_up(words, WORKGROUP_THREADS), run_start = gl_LocalInvocationIndex * run;
  uint rank = 0, blocks = 0;
  for (uint word = 0; word < words; ++word) {
    if (word == run_start) rank = blocks;
    blocks += bitCount(key_list[MERGED_AT + word] & SHOWN_BLOCKS);
  }
  KeyRange own = own_blocks(work, blocks);
  [[dont_unroll]] for (uint word = run_start; word < min(run_start + run, words); ++word) {
    uint bits = key_list[MERGED_AT + word];
    [[dont_unroll]] for (uint left = bits & SHOWN_BLOCKS; left != 0; left &= left - 1, ++rank) {
      uint block = findLSB(left);
      uint key = (first_word + word) * SUMMARY_KEYS + block * SUMMARY_BLOCK_KEYS;
      uint is_mixed = (bits >> (SUMMARY_BLOCKS + block) & 1u) |
                      uint(!contains(ranges.seen_by_all_rows, key, SUMMARY_BLOCK_KEYS));
      if (contains(own, rank)) key_list[rank - own.begin] = key + is_mixed;
    }
  }
  barrier();
  return in_common(own.end - own.begin) * SUMMARY_BLOCK_KEYS;
}

uint listing_at(uint place) { return key_list[place / SUMMARY_BLOCK_KEYS]; }
bool needs_masking(uint listing) { return (listing & 1u) != 0; }
uint shown_key_at(uint listing, uint place) { return (listing & ~1u) + place % SUMMARY_BLOCK_KEYS; }
