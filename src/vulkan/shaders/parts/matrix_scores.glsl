// Takes a subgroup's products out of their matrices, as scores. A subgroup has ROW_BANDS matrices
// of rows, and a lane holds LANE_ROWS rows by LANE_COLUMNS keys of each block. Where the lane
// layout is not known, the matrices go through shared memory, and a lane holds its owned chunk
// instead.

const uint LANE_COLUMNS = 8 / LANE_ROWS;

#define EACH_HELD_ROW(band, row) \
  UNROLLED(band, ROW_BANDS)      \
    UNROLLED(row, LANE_ROWS)
#define EACH_HELD_KEY(block, column) \
  UNROLLED(block, KEY_BLOCKS)        \
    UNROLLED(column, LANE_COLUMNS)
#define SCORE(band, block, row, column) scores[band][block][(row) * LANE_COLUMNS + (column)]

// The position of each row during the walk, when registers are scarce, and its statistics after.
shared uvec2 row_notes[2 * STATISTICS_VECTORS];

uint note_of(uint subgroup, uint band, uint row) {
  return (subgroup * ROW_BANDS + band) * MATRIX_ROWS + row;
}

SumMatrix products[ROW_BANDS][KEY_BLOCKS];
float scores[ROW_BANDS][KEY_BLOCKS][8];
float product_units[ROW_BANDS][LANE_ROWS];  // score = product * unit
ScoreTerms owned_terms[ROW_BANDS];

uint sum_element(uint row, uint column) { return nibble(SUM_ORDER, row * LANE_COLUMNS + column); }
uint matrix_row(uint row) { return row_of_element(SUM_LAYOUT, sum_element(row, 0)); }

uint key_of(uint block, uint column) {
  return block * MATRIX_COLUMNS + column_of_element(SUM_LAYOUT, sum_element(0, column));
}

// Plain products are never scaled: the unit goes into the exponent's multiply-add.
float score_unit(uint band, uint row) {
  return MODIFIES_SCORES != 0 ? 1.0 : product_units[band][row];
}

void start_scores(uint band, Row owned, float owned_unit) {
  if (owned_chunk() == 0) row_notes[note_of(gl_SubgroupID, band, owned_row())].x = owned.position;
  subgroupBarrier();
  owned_terms[band] = score_terms(owned);
  UNROLLED(row, LANE_ROWS) {
    product_units[band][row] = owned_unit;
    if (RESCALES_QUERIES)
      product_units[band][row] = subgroupShuffle(owned_unit, owner_of(matrix_row(row)));
  }
}

void take_held_products(uint band, uint block) {
  UNROLLED(i, 8) scores[band][block][i] = products[band][block][nibble(SUM_ORDER, i)];
}

uint published_block(uint subgroup, uint band, uint block) {
  return region_of(subgroup) + (band * KEY_BLOCKS + block) * SUM_BLOCK_VECTORS;
}

// With several slices, a barrier has to come between this and collect_scores, and another after.
void publish_products() {
  if (CHANNEL_SLICES == 1) return;
  UNROLLED(band, ROW_BANDS)
    UNROLLED(block, KEY_BLOCKS) {
      uint start = published_block(gl_SubgroupID, band, block);
      if (LANES_KNOWN != 0) {
        take_held_products(band, block);
        write_lane_chunk(start, chunk_of(scores[band][block]));
      } else {
        write_sums(start, products[band][block]);
      }
    }
}

void take_products(uint band, uint block) {
  if (CHANNEL_SLICES > 1) {
    // All members add in the same order, so that they agree on the weights to the bit.
    uint start = published_block(own_team() * CHANNEL_SLICES, band, block);
    Chunk sum = read_lane_chunk(start);
    UNROLLED(slice, CHANNEL_SLICES - 1) sum += read_lane_chunk(start + region_of(slice + 1));
    scores[band][block] = elements_of(sum);
  } else if (LANES_KNOWN != 0) {
    take_held_products(band, block);
  } else {
    write_sums(private_block(), products[band][block]);
    scores[band][block] = elements_of(read_private_block());
  }
}

ScoreTerms held_terms(uint band, uint row) {
  uint owner = owner_of(matrix_row(row));
  ScoreTerms owned = owned_terms[band];
  return ScoreTerms(address_from(subgroupShuffle(unpackUint2x32(owned.mask_row), owner)),
                    subgroupShuffle(owned.slope, owner), subgroupShuffle(owned.nearest_key, owner));
}

// Here and below, the subgroup's keys start at `first_in_tile`. This is modify_score with its
// branches outside the loops, so that the loads of the mask all wait at once.
void modify_scores(KeyTile tile, uint first_in_tile) {
  uint keys[KEY_BLOCKS][LANE_COLUMNS];
  EACH_HELD_KEY(block, column)
    keys[block][column] = readable_key(tile, first_in_tile + key_of(block, column));
  EACH_HELD_ROW(band, row)
    EACH_HELD_KEY(block, column) SCORE(band, block, row, column) *= product_units[band][row];
  if (call.options.softcap != 0) {
    EACH_HELD_ROW(band, row)
      EACH_HELD_KEY(block, column)
        SCORE(band, block, row, column) = capped(SCORE(band, block, row, column));
  }
  if (has(HAS_ALIBI)) {
    EACH_HELD_ROW(band, row) {
      ScoreTerms terms = held_terms(band, row);
      EACH_HELD_KEY(block, column)
        SCORE(band, block, row, column) =
            sloped(SCORE(band, block, row, column), terms, keys[block][column]);
    }
  }
  if (!has(HAS_MASK)) return;
  EACH_HELD_ROW(band, row) {
    Address mask_row = held_terms(band, row).mask_row;
    EACH_HELD_KEY(block, column)
      SCORE(band, block, row, column) =
          masked(SCORE(band, block, row, column), load_mask(mask_row, keys[block][column]));
  }
}

// A product of -inf would pass for a hidden key, so this comes before any key is hidden.
void make_infinite_products_nan() {
  EACH_HELD_ROW(band, row)
    EACH_HELD_KEY(block, column)
      SCORE(band, block, row, column) = nan_unless_finite(SCORE(band, block, row, column));
}

// An infinity in a key spoils a whole column of products, and one in a query a whole row. So one
// of each tells.
bool may_have_infinite_products() {
  float sum = 0;
  EACH_HELD_ROW(band, row) {
    if (band + row != 0) sum += SCORE(band, 0, row, 0);
  }
  UNROLLED(block, KEY_BLOCKS) {
    float in_block = SCORE(0, block, 0, 0);
    UNROLLED(column, LANE_COLUMNS - 1) in_block += SCORE(0, block, 0, column + 1);
    sum += in_block;
  }
  return !is_finite(sum);
}

// Plain products may still be infinite after this.
void collect_scores(KeyTile tile, uint first_in_tile) {
  UNROLLED(band, ROW_BANDS)
    UNROLLED(block, KEY_BLOCKS) take_products(band, block);
  if (MODIFIES_SCORES == 0) return;
  make_infinite_products_nan();
  modify_scores(tile, first_in_tile);
}

void hide_invisible_keys(Work work, KeyTile tile, uint first_in_tile) {
  EACH_HELD_ROW(band, row) {
    int position = int(row_notes[note_of(gl_SubgroupID, band, matrix_row(row))].x);
    Sight sight = sight_of(work, matrix_row(row), position, tile);
    EACH_HELD_KEY(block, column) {
      if (!sees(sight, tile, first_in_tile + key_of(block, column)))
        SCORE(band, block, row, column) = MINUS_INFINITY;
    }
  }
}
