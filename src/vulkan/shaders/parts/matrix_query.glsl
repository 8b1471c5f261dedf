// Turns the queries into matrix operands.
//
// A score is a product times common_unit(), and for a rare row times a unit of its own. A negative
// scale goes into the queries, so that maxima stay maxima.

const uint PADDED_HEAD_DIM = CHANNEL_SLICES * HEAD_BLOCKS * MATRIX_COLUMNS;
const uint PADDED_VALUE_DIM = CHANNEL_SLICES * VALUE_BLOCKS * MATRIX_COLUMNS;

// f32 has more range than f16. And a mask is divided by the common unit, which must not overflow.
bool rescales_queries() {
  return (Q_FORMAT == FORMAT_F32 && OPERAND_FORMAT == FORMAT_F16) ||
         (IS_MASKED && MASK_FORMAT != FORMAT_BOOL);
}

uint scale_bits() { return floatBitsToUint(max(abs(score_scale()), SMALLEST_NORMAL)); }

// Rescaled queries take the scale's exponent, which leaves a number from 1 to 2.
float common_unit() {
  return uintBitsToFloat(rescales_queries() ? (scale_bits() & 0x7fffffu) | floatBitsToUint(1.0)
                                            : scale_bits());
}

// The lane's chunk of a block of its row.
RawChunk fetch_query_chunk(Address query, uint first_block, uint block) {
  return fetch_padded_chunk(query, query_format(), PADDED_HEAD_DIM,
                            first_block * BLOCK_CHUNKS + owned_chunk(), block * BLOCK_CHUNKS);
}

RawChunk fetched_queries[ROW_BLOCKS][HEAD_BLOCKS];

void fetch_queries(uint row_block, Row row) {
  Address query = row_address(call.q, row);
  UNROLLED(block, HEAD_BLOCKS)
    fetched_queries[row_block][block] = fetch_query_chunk(query, own_slice() * HEAD_BLOCKS, block);
}

float largest_channel(uint row_block, Row row) {
  float magnitude = 0;
#ifdef TRANSPOSED  // A lane may have the whole row, and all its loads at once would spill.
  [[dont_unroll]] for (uint block = 0; block < CHANNEL_SLICES * HEAD_BLOCKS; ++block)
    magnitude = largest_magnitude(
        widen(fetch_query_chunk(row_address(call.q, row), block, 0), Q_FORMAT), magnitude);
#else
  UNROLLED(block, CHANNEL_SLICES * HEAD_BLOCKS) {
    RawChunk raw = CHANNEL_SLICES == 1 ? fetched_queries[row_block][block % HEAD_BLOCKS]
                                       : fetch_query_chunk(row_address(call.q, row), 0, block);
    magnitude = largest_magnitude(widen(raw, Q_FORMAT), magnitude);
  }
#endif
  if (BLOCK_CHUNKS == 2) magnitude = max(magnitude, subgroupShuffleXor(magnitude, 1));
  return magnitude;
}

// Gives the lane's chunks of its subgroup's slice, and returns the row's own unit. That is a power
// of two, and 1 unless the row would leave the range in which f16 is accurate.
float take_query_chunks(uint row_block, Row row, out uvec4 chunks[HEAD_BLOCKS]) {
  uint sign_bits = score_scale() < 0 ? 0x80008000u : 0u;
  if (!rescales_queries()) {
    UNROLLED(block, HEAD_BLOCKS)
      chunks[block] =
          in_order_of(K_FORMAT, to_operands(fetched_queries[row_block][block], Q_FORMAT)) ^
          sign_bits;
    return 1;
  }
  float power = uintBitsToFloat(scale_bits() & 0x7f800000u);
  float largest = largest_channel(row_block, row);
  bool fits = largest == 0 || (largest * power >= 1.0 / 256 && largest * power < 32768);
  float factor = fits ? power : inverse_of_unit(unit_for(largest));
  UNROLLED(block, HEAD_BLOCKS) {
    float values[8] = elements_of(widen(fetched_queries[row_block][block], Q_FORMAT) * factor);
    uvec4 operands;
    UNROLLED(i, 4) operands[i] = operand_pair(values[2 * i], values[2 * i + 1]);
    chunks[block] = in_order_of(K_FORMAT, operands) ^ sign_bits;
  }
  return fits ? 1 : unit_for(largest) * power;
}
