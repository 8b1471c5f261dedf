// Reads a key's rows of K and V, whatever their form.
#include "dequantize.wgsl"
#include "slots.wgsl"
#include "work.wgsl"

const KEY_SCALE_CHANNELS = select(SCALE_GROUP, BLOCK_CHANNELS, K_FORMAT >= FORMAT_QUANT_BITS_UNIT);

var<workgroup> bad_pages: atomic<u32>;

struct CachedKey {
  head: u32,
  slot: Slot,
}

fn kv_head_of(work: Work) -> u32 {
  if KEY_PATTERN == PATTERN_BLOCKS || HAS_TILES_PER_HEAD != 0 {
    return work.head_group / call.blocks.groups_per_kv_head.value;
  }
  return work.head_group;
}

// What multiplies the products of queries and keys.
fn score_scale(work: Work) -> f32 {
  return call.options.scale * head_scale(K_FORMAT, K_SCALES, call.k_scales, kv_head_of(work));
}

// The first page stands in for a bad one.
fn locate(work: Work, key: u32) -> CachedKey {
  var found = CachedKey(kv_head_of(work), find_slot_of(work.sequence.index, key));
  if is_given(KV_STARTS) { found.slot.token += work.sequence.first_key; }
  if !is_in_pool(found.slot) {
    atomicStore(&bad_pages, 1);
    found.slot.sequence_or_page = 0;
  }
  return found;
}

fn any_thread_met_bad_page() -> bool {
  if !IS_PAGED { return false; }
  workgroupBarrier();
  return in_common(vec4u(atomicLoad(&bad_pages))).x != 0;
}

// int8's f16 scale of a channel, in the low bits. A padded channel gets the last one.
fn fetch_row_scale(bound: TensorRef, scales: TensorView, key: CachedKey, channel: u32,
                   channels: u32) -> u32 {
  let group = min(channel, channels - 1) / SCALE_GROUP;
  return load_bits(bound,
      slot_address(scales, key.head, key.slot) + group * scales.channel_stride.x);
}

fn key_row(key: CachedKey) -> StoredRow {
  return stored_row(K, call.k, slot_address(call.k, key.head, key.slot), HEAD_DIM);
}

fn fetch_key_scale(key: CachedKey, channel: u32) -> u32 {
  if K_FORMAT == FORMAT_I8 {
    return fetch_row_scale(K_SCALES, call.k_scales, key, channel, HEAD_DIM);
  }
  return load_bits(K, block_address(key_row(key), K_FORMAT, min(channel, HEAD_DIM - 1) / 8));
}

fn fetch_key_chunk(key: CachedKey, padded_chunks: u32, chunk: u32) -> RawChunk {
  var raw = fetch_cached_chunk(key_row(key), K_FORMAT, padded_chunks, chunk);
  if K_FORMAT == FORMAT_I8 { raw.second.x = fetch_key_scale(key, chunk * 8); }
  return raw;
}

fn fetch_value_chunk(key: CachedKey, padded_chunks: u32, chunk: u32) -> RawChunk {
  let row = stored_row(V, call.v, slot_address(call.v, key.head, key.slot), VALUE_DIM);
  var raw = fetch_cached_chunk(row, V_FORMAT, padded_chunks, chunk);
  if V_FORMAT == FORMAT_I8 {
    raw.second.x = fetch_row_scale(V_SCALES, call.v_scales, key, chunk * 8, VALUE_DIM);
  }
  return raw;
}
