// Reads a key's rows of K and V, whatever their form.
#include "locations.wgsl"
#include "work.wgsl"

const IS_INT8 = CACHE_FORMAT == FORMAT_I8;

var<workgroup> bad_pages: atomic<u32>;

struct CachedKey {
  head: u32,
  location: Location,
}

// The first page stands in for a bad one.
fn locate(work: Work, key: u32) -> CachedKey {
  var found = CachedKey(work.head_group, look_up(work.entry.index, key));
  if is_given(KV_STARTS) { found.location.token += work.entry.first_key; }
  if KEY_WALK == WALK_BLOCKS { found.head /= call.blocks.groups_per_kv_head.value; }
  if !is_in_pool(found.location) {
    atomicStore(&bad_pages, 1);
    found.location.entry_or_page = 0;
  }
  return found;
}

fn any_thread_met_bad_page() -> bool {
  if !IS_PAGED { return false; }
  workgroupBarrier();
  return in_common(vec4u(atomicLoad(&bad_pages))).x != 0;
}

// The f16 scale of a channel, in the low bits. A padded channel gets the last one.
fn fetch_scale(seat: Seat, scales: TensorView, key: CachedKey, channel: u32, channels: u32) -> u32 {
  let group = min(channel, channels - 1) / SCALE_GROUP;
  return load_bits(seat,
      cached_address(scales, key.head, key.location) + group * scales.channel_stride.x);
}

fn fetch_key_scale(key: CachedKey, channel: u32) -> u32 {
  return fetch_scale(K_SCALES, call.k_scales, key, channel, HEAD_DIM);
}

fn fetch_key_chunk(key: CachedKey, padded_chunks: u32, chunk: u32) -> RawChunk {
  let row = stored_row(K, call.k, cached_address(call.k, key.head, key.location), HEAD_DIM);
  var raw = fetch_padded_chunk(row, padded_chunks, chunk);
  if IS_INT8 { raw.second.x = fetch_key_scale(key, chunk * 8); }
  return raw;
}

fn fetch_value_chunk(key: CachedKey, padded_chunks: u32, chunk: u32) -> RawChunk {
  let row = stored_row(V, call.v, cached_address(call.v, key.head, key.location), VALUE_DIM);
  var raw = fetch_padded_chunk(row, padded_chunks, chunk);
  if IS_INT8 { raw.second.x = fetch_scale(V_SCALES, call.v_scales, key, chunk * 8, VALUE_DIM); }
  return raw;
}

fn widen_cached(raw: RawChunk) -> Chunk {
  if IS_INT8 { return widen_codes(raw.first.xy) * widen_element(raw.second.x, FORMAT_F16); }
  return widen(raw, CACHE_FORMAT);
}
