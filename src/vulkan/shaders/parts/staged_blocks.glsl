// Takes a subgroup's rows of ggml's blocks through its region of `exchange`.
//
// Blocks are narrow and start on any even byte. Loaded straight into matrix elements, they would
// take several loads and registers each. So neighbouring lanes fetch neighbouring words of a row,
// and each lane then picks its quants from shared memory. Words lie there as [word][key].
//
// Chunks are folded: chunk c of a block is channels 4c to 4c + 3 and the four that come 16 later.
// In the narrow formats those share their bytes.

const uint ROW_LANES = 8;  // They fetch one row together.
const uint ROWS_AT_ONCE = LANES / ROW_LANES;

// Of K or of V.
struct BlockRows {
  RowFormat form;
  uint slice_channels;
  uint slice_bytes;
};

// The true chunk, and the channel in it.
uvec2 unfolded(uint format, uint chunk, uint channel) {
  if (!has_blocks(format)) return uvec2(chunk, channel);
  return uvec2((chunk & ~3u) + channel / 4 * 2 + chunk / 2 % 2, chunk % 2 * 4 + channel % 4);
}

uint row_bytes(BlockRows rows) {
  return rows.form.channels / BLOCK_CHANNELS * block_bytes(rows.form.format);
}

// Other rows are fetched in halves, each with an address of its own.
bool has_whole_words(BlockRows rows) {
  return rows.form.vectorized && rows.slice_bytes % 4 == 0 && rows.slice_bytes >= 4 * ROW_LANES &&
         CHANNEL_SLICES * rows.slice_bytes == row_bytes(rows);
}

uint own_word() { return gl_SubgroupInvocationID % ROW_LANES; }

// The last load overlaps the one before, so that it ends with the slice.
uint first_word_of(BlockRows rows, uint load) {
  return has_whole_words(rows) ? min(load * ROW_LANES, rows.slice_bytes / 4 - ROW_LANES)
                               : load * ROW_LANES;
}

// The word, or its halves. Past the row's end, its last half stands in.
uvec2 fetch_row_word(TensorView cached, Address head, Slot slot, BlockRows rows, uint load) {
  uint byte = own_slice() * rows.slice_bytes + 4 * own_word(), word = first_word_of(rows, load);
  if (has_whole_words(rows))
    return uvec2(InputWords(slot_address(cached, advance(head, byte, uvec2(1, 0)), slot)).at[word],
                 0);
  uvec2 bytes = min(byte + 4 * word + uvec2(0, 2), row_bytes(rows) - 2);
  Address row = slot_address(cached, head, slot);
  return uvec2(load_half(advance(row, bytes.x, uvec2(1, 0))),
               load_half(advance(row, bytes.y, uvec2(1, 0))));
}

// A key of the subgroup's, as a sum of two parts with no bit in common. Kept apart, the constant
// becomes an immediate offset.
struct StagedKey {
  uint of_lane;
  uint constant;
};

// The words come after the products, which other subgroups may still be reading.
const uint FIRST_STAGED_VECTOR = CHANNEL_SLICES > 1 ? KEY_BLOCKS* SUM_BLOCK_VECTORS : 0;
#define STAGED_WORD(key, word)                                                                  \
  exchange[region_of(gl_SubgroupID) + key.of_lane / 4 + (word) * KEY_PITCH + key.constant / 4 + \
           FIRST_STAGED_VECTOR][key.of_lane % 4 + key.constant % 4]

// Unlike subgroupBarrier, it does not wait for fetches.
void order_staged_words() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                 gl_SemanticsAcquireRelease);
}

void stage_row_word(uvec2 fetched, BlockRows rows, StagedKey key, uint load) {
  uint word = own_word() + first_word_of(rows, load);
  if (has_whole_words(rows)) {
    STAGED_WORD(key, word) = fetched.x;
  } else if (4 * word < rows.slice_bytes) {
    STAGED_WORD(key, word) = fetched.x & 0xffffu | fetched.y << 16;
  }
}

// In the low bits.
uint staged_half(StagedKey key, uint byte) { return STAGED_WORD(key, byte / 4) >> byte % 4 * 8; }

// The four bytes that come `words` words after an even byte.
uint staged_bytes(StagedKey key, uint byte, uint words) {
  uvec2 around = uvec2(STAGED_WORD(key, byte / 4 + words), STAGED_WORD(key, byte / 4 + words + 1));
  return uint(packUint2x32(around) >> byte % 4 * 8);
}

bool is_padding(BlockRows rows, uint block) {
  return is_past_row(rows.form, CHANNEL_SLICES * rows.slice_channels,
                     own_slice() * rows.slice_channels / 8 + 4 * block);
}

// And its minimum. Here and below, blocks count from the start of the slice.
uvec2 staged_scale(BlockRows rows, StagedKey key, uint block) {
  uint start = block * block_bytes(rows.form.format);
  uvec2 header = uvec2(staged_half(key, start), staged_half(key, start + 2));
  return is_padding(rows, block) ? uvec2(0) : header;
}

// Each lane keeps one level of K's and one of V's, or two if there are only eight lanes. Shuffling
// them takes half the instructions of levels_of.
const uint LEVEL_LANES = LANES < 16 ? LANES : 16;
uvec2 kept_levels[16 / LEVEL_LANES];

void keep_levels() {
  if (!has_levels(K_FORMAT | V_FORMAT)) return;
  UNROLLED(round, 16 / LEVEL_LANES) {
    uint quant = round * LEVEL_LANES + gl_SubgroupInvocationID % LEVEL_LANES;
    kept_levels[round] = uvec2(level_of(quant, K_FORMAT), level_of(quant, V_FORMAT));
  }
}

uint shuffled_levels(uint quants, uint format) {
  uvec4 each = uvec4(quants) >> uvec4(0, 8, 16, 24) & 0xffu, levels;
  UNROLLED(round, 16 / LEVEL_LANES) {
    uint kept = format == K_FORMAT ? kept_levels[round].x : kept_levels[round].y;
    UNROLLED(i, 4) {
      uint found = subgroupShuffle(kept, LEVEL_LANES < 16 ? each[i] % LEVEL_LANES : each[i]);
      if (round == 0 || each[i] >= LEVEL_LANES) levels[i] = found;
    }
  }
  return levels.x + levels.y * 0x100u + levels.z * 0x10000u + levels.w * 0x1000000u;
}

// Chunk `first_chunk + step`, where the two have no bit in common. Its quants are a byte each,
// and `first.z` has them as nibbles too.
RawChunk staged_chunk(BlockRows rows, StagedKey key, uint first_chunk, uint step) {
  uint format = rows.form.format, block = first_chunk / 4 + step / 4;
  uint place = first_chunk % 4 + step % 4, start = block * block_bytes(format);
  uint low = staged_bytes(key, start + quants_at(format), place);
  uvec2 quants = uvec2(low, staged_bytes(key, start + quants_at(format), place + 4));
  if (has_nibbles(format)) {
    uint fifth_bits = staged_bytes(key, start + fifth_bits_at(format), 0) >> 4 * place;
    quants = quants_of_nibbles(uvec2(low, low >> 4), uvec2(fifth_bits, fifth_bits >> 16), format);
  }
  if (has_levels(format))
    quants = uvec2(shuffled_levels(quants.x, format), shuffled_levels(quants.y, format));
  return RawChunk(uvec4(quants, low, 0), uvec4(staged_scale(rows, key, block), 0, 0));
}
