// Counts the keys that a mask shows one query, against the promise of max_visible_keys. If there is
// room for an index list, it writes that too, in an order that the query's row alone decides.
//
// Grid: x is the mask's head, y the token, z the sequence, unless packed.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/work.glsl"

#include "parts/mask.glsl"
#include "parts/prefix_sum.glsl"
#include "parts/visible_keys.glsl"

const uint ROUND_CHUNKS = 4;  // Of a thread, whose keys then fill a word.

// A bit for each key of a chunk.
struct ChunkBits {
  uint shown;
  uint changed;
};

ChunkBits classify(RawChunk raw) {
  ChunkBits found = ChunkBits(0, 0);
  UNROLLED(i, 8) {
    uint bits = raw.first[i / 2] >> (i % 2 * 16);
    if (MASK_FORMAT == FORMAT_BOOL) bits = raw.first[i / 4] >> (i % 4 * 8);
    if (MASK_FORMAT == FORMAT_F32) bits = i < 4 ? raw.first[i % 4] : raw.second[i % 4];
    found.shown |= hides(bits) ? 0 : 1u << i;
    found.changed |= changes_score(bits) ? 1u << i : 0;
  }
  return found;
}

uint own_chunk(uint first_chunk, uint fetch) {
  return first_chunk + fetch * WORKGROUP_THREADS + gl_LocalInvocationIndex;
}

ChunkBits classify_round(Address row, KeyRange visible, uint first_chunk, bool is_vectorized) {
  RawChunk chunks[ROUND_CHUNKS];
  UNROLLED(i, ROUND_CHUNKS) {
    uint chunk = min(own_chunk(first_chunk, i), (visible.end - 1) / 8);
    chunks[i] = fetch_mask_chunk(row, visible.end, chunk, is_vectorized);
  }
  ChunkBits found = ChunkBits(0, 0);
  UNROLLED(i, ROUND_CHUNKS) {
    ChunkBits of_chunk = classify(chunks[i]);
    uint in_range = bits_between(visible.begin, visible.end, own_chunk(first_chunk, i) * 8, 8);
    found.shown |= (of_chunk.shown & in_range) << 8 * i;
    found.changed |= of_chunk.changed << 8 * i;
  }
  return found;
}

void store_index(Address list, uint place, uint key) {
  Word(advance(list, place, call.indices.channel_stride)).bits = key;
}

void main() {
  uvec3 position = grid_position();
  Sequence sequence = find_queries_at(position);
  find_keys(sequence);
  Row row = row_at(position, sequence, position.x);
  if (!row.exists || row.is_padding) return;
  KeyRange visible = visible_keys(sequence, row.token);
  Address mask_row = mask_row_address(row.sequence, row.head, row.token);
  Address list = row_address(call.indices, row.sequence, 0, row.token);
  uint room = call.lists.indices, listed = 0;

  [[dont_unroll]] for (uint first = visible.begin / 8; first * 8 < visible.end;
                       first += ROUND_CHUNKS * WORKGROUP_THREADS) {
    ChunkBits found = call.mask.vectorized != 0 ? classify_round(mask_row, visible, first, true)
                                                : classify_round(mask_row, visible, first, false);
    uint total, place = listed + prefix_sum(bitCount(found.shown), total);
    for (uint left = found.shown; left != 0 && place < room; left &= left - 1) {
      uint bit = findLSB(left), key = own_chunk(first, bit / 8) * 8 + bit % 8;
      store_index(list, place++, key | (found.changed >> bit & 1u) * NEEDS_MASK);
    }
    listed += total;
  }
  for (uint place = listed + gl_LocalInvocationIndex; place < room; place += WORKGROUP_THREADS)
    store_index(list, place, ~0u);
  if (listed > call.masks.max_visible_keys && gl_LocalInvocationIndex == 0)
    report(FAULT_VISIBLE_KEYS);
}
