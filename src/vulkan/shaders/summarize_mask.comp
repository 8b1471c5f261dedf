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

ChunkBits classify_queries(uvec3 position, uint first_query, uint chunk, bool is_vectorized) {
  RawChunk chunks[SUMMARY_QUERIES];
  UNROLLED(i, SUMMARY_QUERIES) {
    uint query = min(first_query + i, call.options.queries - 1);
    chunks[i] = fetch_mask_chunk(row_address(call.mask, position.z, position.x, query),
                                 call.options.keys, chunk, is_vectorized);
  }
  ChunkBits found = ChunkBits(0, 0);
  UNROLLED(i, SUMMARY_QUERIES) {
    ChunkBits of_query = classify(chunks[i]);
    found = ChunkBits(found.shown | of_query.shown, found.changed | of_query.changed);
  }
  return found;
}

void main() {
  uvec3 position = gl_WorkGroupID + uvec3(call.origin.x, call.origin.y, call.origin.z);
  uint row = divide(position.y, call.row_words), column = remainder(position.y, call.row_words);
  uint thread = gl_LocalInvocationIndex, chunk = column * WORKGROUP_THREADS + thread;
  uint real_keys = bits_between(0, call.options.keys, chunk * 8, 8);
  ChunkBits found = ChunkBits(0, 0);
  // With the branch out here, all of a thread's loads wait at once.
  if (real_keys != 0) {
    found = call.mask.vectorized != 0
                ? classify_queries(position, row * SUMMARY_QUERIES, chunk, true)
                : classify_queries(position, row * SUMMARY_QUERIES, chunk, false);
  }
  uint bits = uint((found.shown & real_keys) != 0) | uint((found.changed & real_keys) != 0)
                                                         << SUMMARY_BLOCKS;

  if (thread == 0) word = 0;
  barrier();
  atomicOr(word, bits << thread / (SUMMARY_BLOCK_KEYS / 8));
  barrier();
  if (thread != 0) return;
  Address summary_row = row_address(call.summary, position.z, position.x, row);
  Word(advance(summary_row, column, call.summary.channel_stride)).bits = word;
}
