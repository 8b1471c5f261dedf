// Takes a subgroup's products out of their matrices, as scores. A subgroup has ROW_BLOCKS matrices
// of rows, and a lane holds LANE_ROWS rows by LANE_COLUMNS keys of each block. Where the lane
// layout is not known, the matrices go through shared memory, and a lane holds its owned chunk
// instead.

const uint LANE_COLUMNS = 8 / LANE_ROWS;

#define EACH_HELD_ROW(row_block, row) \
  UNROLLED(row_block, ROW_BLOCKS)     \
    UNROLLED(row, LANE_ROWS)
#define EACH_HELD_KEY(block, column) \
  UNROLLED(block, KEY_BLOCKS)        \
    UNROLLED(column, LANE_COLUMNS)
#define SCORE(row_block, block, row, column) \
  scores[row_block][block][(row) * LANE_COLUMNS + (column)]

// Registers are scarce in the main loop, so this has each row's token, and its head under the high
// half of its own unit. Afterwards it has the row's statistics.
shared uvec2 row_notes[2 * STATISTICS_VECTORS];

uint note_of(uint subgroup, uint row_block, uint row) {
  return (subgroup * ROW_BLOCKS + row_block) * MATRIX_ROWS + row;
}

SumMatrix products[ROW_BLOCKS][KEY_BLOCKS];
float scores[ROW_BLOCKS][KEY_BLOCKS][8];
bool has_own_unit = false;  // Of one of the rows that the lane owns.
ScoreTerms owned_terms[ROW_BLOCKS];

uint sum_element(uint row, uint column) { return nibble(SUM_ORDER, row * LANE_COLUMNS + column); }
uint matrix_row(uint row) { return row_of_element(SUM_LAYOUT, sum_element(row, 0)); }

uint key_of(uint block, uint column) {
  return block * MATRIX_COLUMNS + column_of_element(SUM_LAYOUT, sum_element(0, column));
}

// Whether the lane's columns come as an even one and the next.
bool holds_column_pairs() {
  bool holds = LANE_COLUMNS > 1;
  UNROLLED(pair, LANE_COLUMNS / 2) {
    uint cell = element_cell(SUM_LAYOUT, sum_element(0, 2 * pair));
    holds = holds && cell % 2 == 0 &&
            element_cell(SUM_LAYOUT, sum_element(0, 2 * pair + 1)) == cell + 1;
  }
  return holds;
}

// What `scores` are multiples of. It goes into the exponent's multiply-add, at no cost.
float score_unit() { return MODIFIES_SCORES != 0 ? 1.0 : common_unit(); }

void start_scores(uint row_block, Row owned, float own_unit) {
  if (owned_chunk() == 0)
    row_notes[note_of(gl_SubgroupID, row_block, owned_row())] =
        uvec2(owned.token, owned.head | (floatBitsToUint(own_unit) & 0xffff0000u));
  subgroupBarrier();
  owned_terms[row_block] = score_terms(owned);
  has_own_unit = has_own_unit || own_unit != 1;
}

uvec2 note_of_held(uint row_block, uint row) {
  return row_notes[note_of(gl_SubgroupID, row_block, matrix_row(row))];
}

void take_held_products(uint row_block, uint block) {
  UNROLLED(i, 8) scores[row_block][block][i] = products[row_block][block][nibble(SUM_ORDER, i)];
}

uint published_block(uint subgroup, uint row_block, uint block) {
  return region_of(subgroup) + (row_block * KEY_BLOCKS + block) * SUM_BLOCK_VECTORS;
}

// With several slices, a barrier has to come between this and collect_scores, and another after.
void publish_products() {
  if (CHANNEL_SLICES == 1) return;
  UNROLLED(row_block, ROW_BLOCKS)
    UNROLLED(block, KEY_BLOCKS) {
      uint start = published_block(gl_SubgroupID, row_block, block);
      if (LANES_KNOWN != 0) {
        take_held_products(row_block, block);
        write_lane_chunk(start, chunk_of(scores[row_block][block]));
      } else {
        write_sums(start, products[row_block][block]);
      }
    }
}

void take_products(uint row_block, uint block) {
  if (CHANNEL_SLICES > 1) {
    // All members add in the same order, so that they agree on the weights to the bit.
    uint start = published_block(own_team() * CHANNEL_SLICES, row_block, block);
    Chunk sum = read_lane_chunk(start);
    UNROLLED(slice, CHANNEL_SLICES - 1) sum += read_lane_chunk(start + region_of(slice + 1));
    scores[row_block][block] = elements_of(sum);
  } else if (LANES_KNOWN != 0) {
    take_held_products(row_block, block);
  } else {
    write_sums(private_block(), products[row_block][block]);
    scores[row_block][block] = elements_of(read_private_block());
  }
}

ScoreTerms held_terms(uint row_block, uint row) {
  uint owner = owner_of(matrix_row(row));
  ScoreTerms owned = owned_terms[row_block];
  return ScoreTerms(subgroupShuffle(owned.slope, owner), subgroupShuffle(owned.nearest_key, owner),
                    subgroupShuffle(owned.offset, owner));
}

// Here and below, the subgroup's keys start at `first_in_tile`. This is modify_score with its
// branches outside the loops.
void modify_scores(KeyTile tile, uint first_in_tile) {
  if (call.options.softcap != 0) {
    EACH_HELD_ROW(row_block, row) {
      ScoreTerms terms = held_terms(row_block, row);
      EACH_HELD_KEY(block, column)
        SCORE(row_block, block, row, column) = capped(SCORE(row_block, block, row, column), terms);
    }
  }
  if (!has(HAS_ALIBI)) return;
  EACH_HELD_ROW(row_block, row) {
    ScoreTerms terms = held_terms(row_block, row);
    EACH_HELD_KEY(block, column) {
      uint key = readable_key(tile, first_in_tile + key_of(block, column));
      SCORE(row_block, block, row, column) =
          sloped(SCORE(row_block, block, row, column), terms, key);
    }
  }
}

// Applies the rows' own units, and makes infinities NaN. A product of -inf would pass for a hidden
// key, so this comes before any key is hidden.
void settle_scores() {
  EACH_HELD_ROW(row_block, row) {
    float unit =
        rescales_queries() ? uintBitsToFloat(note_of_held(row_block, row).y & 0xffff0000u) : 1;
    EACH_HELD_KEY(block, column)
      SCORE(row_block, block, row, column) =
          nan_unless_finite(SCORE(row_block, block, row, column) * unit);
  }
}

// An infinity in a key spoils a whole column of products, and one in a query a whole row. So one
// of each tells, and a multiply-add looks at two.
bool may_need_settling() {
  float sum = SCORE(0, 0, 0, 0);
  UNROLLED(pair, KEY_BLOCKS * LANE_COLUMNS / 2) {
    uint block = 2 * pair / LANE_COLUMNS, next_block = (2 * pair + 1) / LANE_COLUMNS;
    sum = fma(SCORE(0, block, 0, 2 * pair % LANE_COLUMNS),
              SCORE(0, next_block, 0, (2 * pair + 1) % LANE_COLUMNS),
              pair == 0 ? SCORE(ROW_BLOCKS - 1, 0, LANE_ROWS - 1, 0) : sum);
  }
  EACH_HELD_ROW(row_block, row) {
    uint held = row_block * LANE_ROWS + row;
    if (held % 2 == 1 && held + 1 < ROW_BLOCKS * LANE_ROWS)
      sum = fma(SCORE(row_block, 0, row, 0),
                SCORE((held + 1) / LANE_ROWS, 0, (held + 1) % LANE_ROWS, 0), sum);
  }
  return any(bvec2(has_own_unit, !is_finite(sum)));
}

// Unless they are modified, the scores are yet to be settled after this.
void collect_scores(KeyTile tile, uint first_in_tile) {
  UNROLLED(row_block, ROW_BLOCKS)
    UNROLLED(block, KEY_BLOCKS) take_products(row_block, block);
  if (MODIFIES_SCORES == 0) return;
  settle_scores();
  EACH_HELD_ROW(row_block, row)
    EACH_HELD_KEY(block, column) SCORE(row_block, block, row, column) *= common_unit();
  modify_scores(tile, first_in_tile);
}

DenseMaskRow held_dense_mask_row(Work work, uint row_block, uint row) {
  uvec2 note = note_of_held(row_block, row);
  DenseMaskRow mask = dense_mask_row_of(work.sequence.index, note.y & 0xffffu, note.x);
  return DenseMaskRow(mask.elements, mask.factor / score_unit());
}

#define EACH_HELD_PAIR(block, pair) \
  UNROLLED(block, KEY_BLOCKS)       \
    UNROLLED(pair, LANE_COLUMNS / 2)

const uint MASK_PAIR_BITS = MASK_FORMAT == FORMAT_BOOL ? 16 : 32;

// One load brings two elements. Those past the keys are hidden afterwards.
uint load_mask_pair(Address mask_row, KeyTile tile, uint key_in_tile) {
  uint last_pair = (tile.iterator.ranges.seen_by_any_row.end - 1) & ~1u;
  uint key = min(block_key(tile, key_in_tile), last_pair);
  Address elements = advance(mask_row, key, uvec2(MASK_PAIR_BITS / 16, 0));
  return MASK_PAIR_BITS == 16 ? load_half(elements) : InputWords(elements).at[0];
}

// All loads come first, or a lane's rows would wait for memory one after another. Transposed, a
// lane has one row, and on Intel no registers for that.
void apply_mask_in_pairs(Work work, KeyTile tile, uint first_in_tile) {
  uint pairs[ROW_BLOCKS][LANE_ROWS][KEY_BLOCKS][(LANE_COLUMNS + 1) / 2];
  if (!IS_TRANSPOSED) {
    EACH_HELD_ROW(row_block, row) {
      Address mask_row = held_dense_mask_row(work, row_block, row).elements;
      EACH_HELD_PAIR(block, pair)
        pairs[row_block][row][block][pair] =
            load_mask_pair(mask_row, tile, first_in_tile + key_of(block, 2 * pair));
    }
  }
  EACH_HELD_ROW(row_block, row) {
    DenseMaskRow mask = held_dense_mask_row(work, row_block, row);
    EACH_HELD_PAIR(block, pair) {
      uint bits = IS_TRANSPOSED
                      ? load_mask_pair(mask.elements, tile, first_in_tile + key_of(block, 2 * pair))
                      : pairs[row_block][row][block][pair];
      UNROLLED(i, 2)
        SCORE(row_block, block, row, 2 * pair + i) =
            with_mask(SCORE(row_block, block, row, 2 * pair + i), bits >> MASK_PAIR_BITS / 2 * i,
                      mask.factor);
    }
  }
}

void apply_mask(Work work, KeyTile tile, uint first_in_tile) {
  bool may_load_pairs =
      KEY_PATTERN == PATTERN_MASK && MASK_FORMAT != FORMAT_F32 && holds_column_pairs();
  if (may_load_pairs && call.mask.vectorized != 0) {
    apply_mask_in_pairs(work, tile, first_in_tile);
    return;
  }
  EACH_HELD_ROW(row_block, row) {
    DenseMaskRow mask = held_dense_mask_row(work, row_block, row);
    EACH_HELD_KEY(block, column) {
      uint key = readable_key(tile, first_in_tile + key_of(block, column));
      SCORE(row_block, block, row, column) =
          masked(SCORE(row_block, block, row, column), mask, key);
    }
    if (LANES_KNOWN != 0) subgroupBarrier();  // All loads at once would take too many registers.
  }
}

void hide_invisible_keys(Work work, KeyTile tile, uint first_in_tile) {
  EACH_HELD_ROW(row_block, row) {
    RowMask row_mask = row_mask_of(work, matrix_row(row), note_of_held(row_block, row).x, tile);
    EACH_HELD_KEY(block, column) {
      if (!sees(row_mask, tile, first_in_tile + key_of(block, column)))
        SCORE(row_block, block, row, column) = MINUS_INFINITY;
    }
  }
}
