// Writes one word of a mask's summary; core/mask.hpp has the format.
//
// Grid: x is the mask's head, y the row and the word of the summary, z the mask's sequence. A
// thread reads the same eight keys for each of the word's queries.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { SummaryParameters call; };

#include "parts/mask.glsl"

shared uint word;

// Nonzero if some element shows its key, and if some hides it or adds to its score.
struct Findings {
  uint shows;
  uint changes;
};

// All the elements of a word at once. A borrow may spoil an element's neighbour, but only where
// that element already gives the answer.
void note_word(uint elements, inout Findings found) {
  if (MASK_FORMAT == FORMAT_BOOL) {
    found.shows |= elements;
    found.changes |= (elements - 0x01010101u) & ~elements & 0x80808080u;
    return;
  }
  const uint EACH = MASK_FORMAT == FORMAT_F32 ? 1 : 0x10001u;
  const uint MAGNITUDES = MASK_FORMAT == FORMAT_F32 ? 0x7fffffffu : 0x7fff7fffu;
  found.shows |= (elements - first_hiding_bits() * EACH) & ~((hiding_values() - 1) * EACH);
  found.changes |= elements & MAGNITUDES;
}

Address query_row(uvec3 position, uint query) {
  return row_address(call.mask, position.z, position.x, min(query, call.options.queries - 1));
}

Findings read_aligned(uvec3 position, uint first_query, uint chunk) {
  const uint WORDS = MASK_FORMAT == FORMAT_BOOL ? 2 : MASK_FORMAT == FORMAT_F32 ? 8 : 4;
  RawChunk chunks[SUMMARY_QUERIES];
  UNROLLED(i, SUMMARY_QUERIES)
    chunks[i] =
        fetch_mask_chunk(query_row(position, first_query + i), call.options.keys, chunk, true);
  Findings found = Findings(0, 0);
  UNROLLED(i, SUMMARY_QUERIES)
    UNROLLED(at, WORDS)
      note_word(at < 4 ? chunks[i].first[at % 4] : chunks[i].second[at % 4], found);
  return found;
}

Findings read_singly(uvec3 position, uint first_query, uint chunk) {
  Findings found = Findings(0, 0);
  [[dont_unroll]] for (uint key = 8 * chunk; key < min(8 * chunk + 8, call.options.keys); ++key) {
    UNROLLED(i, SUMMARY_QUERIES) {
      uint bits = load_mask(query_row(position, first_query + i), key);
      found.shows |= uint(!hides(bits));
      found.changes |= uint(changes_score(bits));
    }
  }
  return found;
}

void main() {
  uvec3 position = gl_WorkGroupID + uvec3(call.origin.x, call.origin.y, call.origin.z);
  uint row = divide(position.y, call.row_words), column = remainder(position.y, call.row_words);
  uint thread = gl_LocalInvocationIndex, chunk = column * WORKGROUP_THREADS + thread;
  Findings found = call.mask.vectorized != 0 && 8 * chunk < call.options.keys
                       ? read_aligned(position, row * SUMMARY_QUERIES, chunk)
                       : read_singly(position, row * SUMMARY_QUERIES, chunk);
  uint bits = uint(found.shows != 0) | uint(found.changes != 0) << SUMMARY_BLOCKS;

  if (thread == 0) word = 0;
  barrier();
  atomicOr(word, bits << thread / (SUMMARY_BLOCK_KEYS / 8));
  barrier();
  if (thread != 0) return;
  Address summary_row = row_address(call.summary, position.z, position.x, row);
  Word(advance(summary_row, column, call.summary.channel_stride)).bits = word;
}
