// Turns the queries into matrix operands.

const uint PADDED_HEAD_DIM = CHANNEL_SLICES * HEAD_BLOCKS * MATRIX_COLUMNS;
const uint PADDED_VALUE_DIM = CHANNEL_SLICES * VALUE_BLOCKS * MATRIX_COLUMNS;

// f32 has more range than f16, so each row is first brought into range by a power of two.
const bool RESCALES_QUERIES = Q_FORMAT == FORMAT_F32 && OPERAND_FORMAT == FORMAT_F16;

// The lane's chunk of a block of its row.
RawChunk fetch_query_chunk(Address query, uint first_block, uint block) {
  return fetch_padded_chunk(query, query_format(), PADDED_HEAD_DIM,
                            first_block * BLOCK_CHUNKS + owned_chunk(), block * BLOCK_CHUNKS);
}

float query_unit(Address query) {
  float magnitude = 0;
  UNROLLED(block, CHANNEL_SLICES * HEAD_BLOCKS)
    magnitude = largest_magnitude(widen(fetch_query_chunk(query, 0, block), Q_FORMAT), magnitude);
  if (BLOCK_CHUNKS == 2) magnitude = max(magnitude, subgroupShuffleXor(magnitude, 1));
  return unit_for(magnitude);
}

// Gives the lane's chunks of its subgroup's slice, and returns the positive number that turns a
// product into a score. A negative scale goes into the queries, so that maxima stay maxima.
float load_query_chunks(Row row, out uvec4 chunks[HEAD_BLOCKS]) {
  Address query = row_address(call.q, row);
  float unit = RESCALES_QUERIES ? query_unit(query) : 1.0;
  float inverse_unit = inverse_of_unit(unit);
  uint sign_bits = call.options.scale < 0 ? 0x80008000u : 0u;
  UNROLLED(block, HEAD_BLOCKS) {
    RawChunk raw = fetch_query_chunk(query, own_slice() * HEAD_BLOCKS, block);
    if (RESCALES_QUERIES) raw = narrow(widen(raw, Q_FORMAT) * inverse_unit, Q_FORMAT);
    chunks[block] = in_cached_order(to_operands(raw, Q_FORMAT)) ^ sign_bits;
  }
  return max(abs(call.options.scale) * unit, SMALLEST_NORMAL);
}
