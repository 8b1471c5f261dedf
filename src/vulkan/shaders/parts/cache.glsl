// Reads a key's rows of K and V, whatever their form.
#include "slots.glsl"

const bool IS_INT8 = CACHE_FORMAT == FORMAT_I8;

struct CacheHead {
  uint entry;
  Address keys;
  Address values;
  Address key_scales;
  Address value_scales;
};

Address first_row_of(TensorView cached, Entry entry, uint head) {
  return advance(cache_head_address(cached, entry.index, head), entry.first_key,
                 cached.token_stride);
}

CacheHead find_cache_head(Work work) {
  Entry entry = work.entry;
  uint head = work.head_group;
  if (KEY_WALK == WALK_BLOCKS) head = divide(head, call.blocks.groups_per_kv_head);
  return CacheHead(entry.index, first_row_of(call.k, entry, head),
                   first_row_of(call.v, entry, head), first_row_of(call.k_scales, entry, head),
                   first_row_of(call.v_scales, entry, head));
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
  return slot_of(key, checked_page(look_up_page(head.entry, key)));
}

// The f16 scale of a channel, in the low bits. A padded channel gets the last one.
uint fetch_scale(TensorView scales, Address head, Slot slot, uint channel, uint channels) {
  uint group = min(channel / SCALE_GROUP, (channels - 1) / SCALE_GROUP);
  return load_half(advance(slot_address(scales, head, slot), group, scales.channel_stride));
}

uint fetch_key_scale(CacheHead head, Slot slot, uint channel) {
  return fetch_scale(call.k_scales, head.key_scales, slot, channel, HEAD_DIM);
}

uint fetch_value_scale(CacheHead head, Slot slot, uint channel) {
  return fetch_scale(call.v_scales, head.value_scales, slot, channel, VALUE_DIM);
}

RawChunk fetch_key_chunk(CacheHead head, Slot slot, uint padded_dim, uint first_chunk, uint step) {
  RowFormat form = RowFormat(CACHE_FORMAT, K_VECTORIZED != 0, HEAD_DIM, call.k.channel_stride);
  Address row = slot_address(call.k, head.keys, slot);
  RawChunk raw = fetch_padded_chunk(row, form, padded_dim, first_chunk, step);
  if (IS_INT8) raw.second.x = fetch_key_scale(head, slot, (first_chunk + step) * 8);
  return raw;
}

RawChunk fetch_value_chunk(CacheHead head, Slot slot, uint padded_dim, uint first_chunk,
                           uint step) {
  RowFormat form = RowFormat(CACHE_FORMAT, V_VECTORIZED != 0, VALUE_DIM, call.v.channel_stride);
  Address row = slot_address(call.v, head.values, slot);
  RawChunk raw = fetch_padded_chunk(row, form, padded_dim, first_chunk, step);
  if (IS_INT8) raw.second.x = fetch_value_scale(head, slot, (first_chunk + step) * 8);
  return raw;
}

// Chunks 2n and 2n + 1 of a row of codes, for n = first_pair + step. They share a scale.
struct ChunkPair {
  RawChunk chunks[2];
};

ChunkPair fetch_code_pair(Address row, uint dim, uint padded_dim, uint first_pair, uint step,
                          uint scale) {
  RowFormat as_halves = RowFormat(FORMAT_F16, true, dim / 2, uvec2(2, 0));
  uvec4 codes = fetch_padded_chunk(row, as_halves, padded_dim / 2, first_pair, step).first;
  return ChunkPair(
      RawChunk[](RawChunk(codes.xyxy, uvec4(scale)), RawChunk(codes.zwzw, uvec4(scale))));
}

ChunkPair fetch_key_pair(CacheHead head, Slot slot, uint padded_dim, uint first_pair, uint step) {
  return fetch_code_pair(slot_address(call.k, head.keys, slot), HEAD_DIM, padded_dim, first_pair,
                         step, fetch_key_scale(head, slot, (first_pair + step) * 16));
}

ChunkPair fetch_value_pair(CacheHead head, Slot slot, uint padded_dim, uint first_pair, uint step) {
  return fetch_code_pair(slot_address(call.v, head.values, slot), VALUE_DIM, padded_dim, first_pair,
                         step, fetch_value_scale(head, slot, (first_pair + step) * 16));
}

Chunk widen_cached(RawChunk raw) {
  if (IS_INT8) return widen_codes(raw.first.xy) * widen_element(raw.second.x, FORMAT_F16);
  return widen(raw, CACHE_FORMAT);
}
