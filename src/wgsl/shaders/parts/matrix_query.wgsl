// Turns the queries into matrices.
#include "matrix.wgsl"

const PADDED_HEAD_CHUNKS = CHANNEL_SLICES * HEAD_BLOCKS * BLOCK_CHUNKS;
const QUERY_ROUND_BLOCKS = 2 * KEY_BLOCKS / CHUNK_VECTORS;
const QUERY_ROUND_CHUNKS = 2 * OWN_CHUNKS / CHUNK_VECTORS;  // Of one thread, in one slice.

// The queries are multiplied by `factor`, and their products by `unit`, which is positive so that
// maxima stay maxima.
struct QueryScale {
  factor: f32,
  unit: f32,
}

// f16 queries must not be rounded again, and f32 ones are brought into range by a power of two.
fn scale_for(query: StoredRow, scale: f32) -> QueryScale {
  if OPERAND_FORMAT == FORMAT_F32 { return QueryScale(scale, 1); }
  var exponent = 127u;
  if Q_FORMAT == FORMAT_F32 {
    var magnitude = 0.0;
    for (var chunk = 0u; chunk * 8 < HEAD_DIM; chunk++) {
      magnitude = max(magnitude, largest_magnitude(load_chunk(query, chunk)));
    }
    exponent = clamp(bitcast<u32>(magnitude) >> 23, 15, 254) - 14;
  }
  // A smaller unit would change no weight, but would give one to hidden keys.
  const LEAST_UNIT = 1e-25f;
  return QueryScale(bitcast<f32>((254 - exponent) << 23) * select(1.0, -1.0, scale < 0),
                    max(abs(scale) * bitcast<f32>(exponent << 23), LEAST_UNIT));
}

fn stage_queries(query: StoredRow, factor: f32, first_block: u32) {
  UNROLLED(slice, CHANNEL_SLICES) {
    UNROLLED(i, QUERY_ROUND_CHUNKS) {
      let in_round = owned_part() * QUERY_ROUND_CHUNKS + i;
      // A round may reach past the slice, where nothing is loaded from.
      let in_slice = min(first_block * BLOCK_CHUNKS + in_round, HEAD_BLOCKS * BLOCK_CHUNKS - 1);
      let raw = fetch_padded_chunk(query, PADDED_HEAD_CHUNKS,
                                   slice * HEAD_BLOCKS * BLOCK_CHUNKS + in_slice);
      let operands = as_operands(widen(raw, Q_FORMAT) * factor);
      let start = owned_row_in(slice) + in_round * CHUNK_VECTORS;
      exchange[start] = operands.first;
      if CHUNK_VECTORS == 2 { exchange[start + 1] = operands.second; }
    }
  }
}

// Every thread has to call it, for each block in turn.
fn next_query_matrix(query: StoredRow, factor: f32, block: u32) -> LeftMatrix {
  if block % QUERY_ROUND_BLOCKS == 0 {
    workgroupBarrier();
    if owns_part() { stage_queries(query, factor, block); }
    workgroupBarrier();
  }
  let start = own_region() + block % QUERY_ROUND_BLOCKS * BLOCK_VECTORS;
  return subgroupMatrixLoad<LeftMatrix, row_major>(&exchange, start, EXCHANGE_PITCH);
}
