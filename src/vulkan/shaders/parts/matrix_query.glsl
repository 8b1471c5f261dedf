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

RawChunk fetched_queries[ROW_BANDS][HEAD_BLOCKS];

void fetch_queries(uint band, Row row) {
  Address query = row_address(call.q, row);
  UNROLLED(block, HEAD_BLOCKS)
    fetched_queries[band][block] = fetch_query_chunk(query, own_slice() * HEAD_BLOCKS, block);
}

// Gives the lane's chunks of its subgroup's slice, and returns the positive number that turns a
// product into a score. A negative scale goes into the queries, so that maxima stay maxima.
float take_query_chunks(uint band, Row row, out uvec4 chunks[HEAD_BLOCKS]) {
  float unit = RESCALES_QUERIES ? query_unit(row_address(call.q, row)) : 1.0;
  float inverse_unit = inverse_of_unit(unit);
  uint sign_bits = call.options.scale < 0 ? 0x80008000u : 0u;
  UNROLLED(block, HEAD_BLOCKS) {
    RawChunk raw = fetched_queries[band][block];
    if (RESCALES_QUERIES) raw = narrow(widen(raw, Q_FORMAT) * inverse_unit, Q_FORMAT);
    chunks[block] = in_cached_order(to_operands(raw, Q_FORMAT)) ^ sign_bits;
  }
  return max(abs(call.options.scale) * unit, SMALLEST_NORMAL);
}
