// Writes one word of a mask's summary; core/mask.hpp has the format.
//
// Grid: x is the mask's head, y the row and the word of the summary, z the mask's sequence. A
// thread reads the same eight keys for each of the word's queries.
#include "mask.wgsl"

@group(0) @binding(0) var<uniform> call: SummaryParameters;

var<workgroup> word: atomic<u32>;

fn classify_queries(position: vec3u, first_query: u32, chunk: u32) -> ChunkBits {
  var found = ChunkBits();
  UNROLLED(i, SUMMARY_QUERIES) {
    let query = min(first_query + i, call.options.queries - 1);
    let mask_row = row_address(call.mask, position.z, position.x, query);
    let of_query = classify(fetch_mask_chunk(mask_row, call.options.keys, chunk));
    found = ChunkBits(found.shown | of_query.shown, found.changed | of_query.changed);
  }
  return found;
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let position = start_thread(index, workgroup);
  let row = position.y / call.row_words.value;
  let column = position.y % call.row_words.value;
  let chunk = column * WORKGROUP_THREADS + thread;
  let real_keys = bits_between(0, call.options.keys, chunk * 8, 8);
  var found = ChunkBits();
  if real_keys != 0 { found = classify_queries(position, row * SUMMARY_QUERIES, chunk); }
  let bits = u32((found.shown & real_keys) != 0) |
             (u32((found.changed & real_keys) != 0) << SUMMARY_BLOCKS);

  if thread == 0 { atomicStore(&word, 0); }
  workgroupBarrier();
  atomicOr(&word, bits << (thread / (SUMMARY_BLOCK_KEYS / 8)));
  workgroupBarrier();
  if thread == 0 {
    let address = element_address(call.summary, position.z, position.x, row, column);
    store_u32(tensor_ref_of(call.summary), address, atomicLoad(&word));
  }
}
