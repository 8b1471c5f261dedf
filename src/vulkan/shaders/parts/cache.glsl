// Reads a key's rows of K and V, whatever their form.
#include "slots.glsl"

float key_head_scale = 1;

// What multiplies the products of queries and keys.
float score_scale() {
  return K_FORMAT == FORMAT_F8_E4M3 ? call.options.scale * key_head_scale : call.options.scale;
}

struct CacheHead {
  uint sequence;
  Address keys;
  Address values;
  Address key_scales;
  Address value_scales;
};

Address first_row_of(TensorView cached, Sequence sequence, uint head) {
  return advance(cache_head_address(cached, sequence.index, head), sequence.first_key,
                 cached.token_stride);
}

CacheHead find_cache_head(Work work) {
  Sequence sequence = work.sequence;
  uint head = work.head_group;
  if (KEY_PATTERN == PATTERN_BLOCKS || HAS_TILES_PER_HEAD != 0)
    head = divide(head, call.blocks.groups_per_kv_head);
  key_head_scale = head_scale(K_FORMAT, call.k_scales, head);
  return CacheHead(
      sequence.index, first_row_of(call.k, sequence, head), first_row_of(call.v, sequence, head),
      first_row_of(call.k_scales, sequence, head), first_row_of(call.v_scales, sequence, head));
}

// A kernel may stage slots here. At the end it holds the workgroup's verdict on their pages.
shared uvec2 page_tile[2 * PAGE_TILE_VECTORS];

// The first page stands in for a bad one, which keeps a branch out of the loop.
bool has_met_bad_page = false;

uint checked_page(uint page) {
  if (!is_in_pool(page)) has_met_bad_page = true;
  return is_in_pool(page) ? page : 0;
}

bool any_thread_met_bad_page() {
  if (!IS_PAGED) return false;
  barrier();
  if (gl_LocalInvocationIndex == 0) page_tile[0].x = 0;
  barrier();
  if (has_met_bad_page) atomicOr(page_tile[0].x, 1u);
  barrier();
  return in_common(page_tile[0].x) != 0;
}

// This waits for the page table. A kernel that cannot afford to looks its pages up earlier.
Slot locate(CacheHead head, uint key) {
  return slot_of(key, checked_page(look_up_page(head.sequence, key)));
}

// int8's f16 scale of a channel, in the low bits. A padded channel gets the last one.
uint fetch_row_scale(TensorView scales, Address head, Slot slot, uint channel, uint channels) {
  uint group = min(channel / SCALE_GROUP, (channels - 1) / SCALE_GROUP);
  return load_half(advance(slot_address(scales, head, slot), group, scales.channel_stride));
}

Address key_row(CacheHead head, Slot slot) { return slot_address(call.k, head.keys, slot); }
Address value_row(CacheHead head, Slot slot) { return slot_address(call.v, head.values, slot); }

RowFormat key_format() {
  return RowFormat(K_FORMAT, K_VECTORIZED != 0, HEAD_DIM, call.k.channel_stride);
}
RowFormat value_format() {
  return RowFormat(V_FORMAT, V_VECTORIZED != 0, VALUE_DIM, call.v.channel_stride);
}

// And its minimum.
uvec2 fetch_key_scale(CacheHead head, Slot slot, uint channel) {
  if (K_FORMAT == FORMAT_I8)
    return uvec2(fetch_row_scale(call.k_scales, head.key_scales, slot, channel, HEAD_DIM), 0);
  return fetch_block_header(key_row(head, slot), K_FORMAT,
                            min(channel, HEAD_DIM - 1) / BLOCK_CHANNELS)
      .xy;
}

RawChunk with_value_scale(RawChunk raw, CacheHead head, Slot slot, uint chunk) {
  if (V_FORMAT == FORMAT_I8)
    raw.second.x = fetch_row_scale(call.v_scales, head.value_scales, slot, chunk * 8, VALUE_DIM);
  return raw;
}

RawChunk fetch_key_chunk(CacheHead head, Slot slot, uint padded_dim, uint first_chunk, uint step) {
  RawChunk raw =
      fetch_cached_chunk(key_row(head, slot), key_format(), padded_dim, first_chunk, step);
  if (K_FORMAT == FORMAT_I8) raw.second.x = fetch_key_scale(head, slot, (first_chunk + step) * 8).x;
  return raw;
}

RawChunk fetch_value_chunk(CacheHead head, Slot slot, uint padded_dim, uint first_chunk,
                           uint step) {
  return with_value_scale(
      fetch_cached_chunk(value_row(head, slot), value_format(), padded_dim, first_chunk, step),
      head, slot, first_chunk + step);
}

// Without int8's scale.
ChunkPair fetch_key_pair(CacheHead head, Slot slot, uint padded_dim, uint first_pair, uint step) {
  return fetch_cached_pair(key_row(head, slot), key_format(), padded_dim, first_pair, step);
}

ChunkPair fetch_value_pair(CacheHead head, Slot slot, uint padded_dim, uint first_pair, uint step) {
  ChunkPair pair =
      fetch_cached_pair(value_row(head, slot), value_format(), padded_dim, first_pair, step);
  pair.chunks[0] = with_value_scale(pair.chunks[0], head, slot, 2 * (first_pair + step));
  pair.chunks[1].second = pair.chunks[0].second;
  return pair;
}
