// Where a key's rows of K and V are, and what form they have.

struct CacheHead {
  Address keys;
  Address values;
};

CacheHead find_cache_head(Work work) {
  return CacheHead(head_address(call.k, work.entry.index, work.kv_head),
                   head_address(call.v, work.entry.index, work.kv_head));
}

RawChunk fetch_key_chunk(CacheHead head, uint key, uint padded_dim, uint first_chunk, uint step) {
  RowFormat form = RowFormat(CACHE_FORMAT, K_VECTORIZED != 0, HEAD_DIM, call.k.channel_stride);
  Address row = advance(head.keys, key, call.k.token_stride);
  return fetch_padded_chunk(row, form, padded_dim, first_chunk, step);
}

RawChunk fetch_value_chunk(CacheHead head, uint key, uint padded_dim, uint first_chunk, uint step) {
  RowFormat form = RowFormat(CACHE_FORMAT, V_VECTORIZED != 0, VALUE_DIM, call.v.channel_stride);
  Address row = advance(head.values, key, call.v.token_stride);
  return fetch_padded_chunk(row, form, padded_dim, first_chunk, step);
}

Chunk widen_cached(RawChunk raw) { return widen(raw, CACHE_FORMAT); }
