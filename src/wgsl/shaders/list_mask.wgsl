// Counts the keys that a mask shows one query, against the promise of max_visible_keys. If there is
// room for an index list, it writes that too, in an order that the query's row alone decides.
//
// Grid: x is the mask's head, y the token, z the sequence, unless packed.
#include "mask.wgsl"
#include "prefix_sum.wgsl"
#include "visible_keys.wgsl"

const ROUND_CHUNKS = 4u;  // Of a thread, whose keys then fill a word.

fn own_chunk(first_chunk: u32, fetch: u32) -> u32 {
  return first_chunk + fetch * WORKGROUP_THREADS + thread;
}

fn classify_round(mask_row: u32, visible: KeyRange, first_chunk: u32) -> ChunkBits {
  var found = ChunkBits();
  UNROLLED(i, ROUND_CHUNKS) {
    let chunk = own_chunk(first_chunk, i);
    let of_chunk =
        classify(fetch_mask_chunk(mask_row, visible.end, min(chunk, (visible.end - 1) / 8)));
    let in_range = bits_between(visible.begin, visible.end, chunk * 8, 8);
    found.shown |= (of_chunk.shown & in_range) << (8 * i);
    found.changed |= of_chunk.changed << (8 * i);
  }
  return found;
}

fn store_index(list: u32, place: u32, key: u32) {
  store_u32(SCRATCH, list + place * call.indices.channel_stride.x, key);
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let position = start_thread(index, workgroup);
  let sequence = with_keys(find_queries_at(position));
  let row = row_at(position, sequence, position.x);
  let is_query = row.exists && !row.is_padding;
  var own = KeyRange();
  if is_query { own = visible_keys(sequence, row.token); }
  let common_keys = in_common(vec4u(own.begin, own.end, 0, 0));
  let visible = KeyRange(common_keys.x, common_keys.y);
  let mask_row = mask_row_address(row);
  let list = row_address(call.indices, row.sequence, 0, row.token);
  let room = select(0, call.lists.indices, is_query);

  var listed = 0u;
  for (var first = visible.begin / 8; first * 8 < visible.end;
       first += ROUND_CHUNKS * WORKGROUP_THREADS) {
    let found = classify_round(mask_row, visible, first);
    var place = listed + prefix_sum(countOneBits(found.shown));
    for (var left = found.shown; left != 0 && place < room; left &= left - 1) {
      let bit = firstTrailingBit(left);
      let key = own_chunk(first, bit / 8) * 8 + bit % 8;
      store_index(list, place, key | (((found.changed >> bit) & 1) * NEEDS_MASK));
      place++;
    }
    listed += total_sum();
  }
  for (var place = listed + thread; place < room; place += WORKGROUP_THREADS) {
    store_index(list, place, 0xffffffffu);
  }
  if listed > call.masks.max_visible_keys && thread == 0 { report(FAULT_VISIBLE_KEYS); }
}
