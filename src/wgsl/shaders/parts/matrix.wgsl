// Subgroup matrices, and the workgroup memory through which threads reach their elements.
//
// Subgroups work in teams of CHANNEL_SLICES. A team has one block of rows; each member has a slice
// of the channels. Outside the matrices, ROW_PARTS threads share a row, and own its chunks in turn.
// Nothing depends on which threads form a subgroup, or on how many do.
#include "attend.wgsl"

alias LeftMatrix = subgroup_matrix_left<Operand, MATRIX_COLUMNS, MATRIX_ROWS>;
alias RightMatrix = subgroup_matrix_right<Operand, MATRIX_COLUMNS, MATRIX_COLUMNS>;
alias SumMatrix = subgroup_matrix_result<f32, MATRIX_COLUMNS, MATRIX_ROWS>;

const TEAMS = TILE_ROWS / MATRIX_ROWS;
const BLOCK_CHUNKS = MATRIX_COLUMNS / 8;  // In one row of a matrix.
const BLOCK_VECTORS = BLOCK_CHUNKS * CHUNK_VECTORS;
const TILE_CHUNKS = TILE_KEYS / 8;
const OWN_CHUNKS = TILE_CHUNKS / ROW_PARTS;

// [slice][row]: a row has room for a tile's scores. Queries and outputs pass through in rounds.
const EXCHANGE_PITCH = 2 * TILE_CHUNKS + 1;
var<workgroup> exchange: array<vec4u, EXCHANGE_VECTORS>;

// A device may form narrower subgroups than its widest, and so more. They repeat the last one's
// products, and store nothing.
var<private> subgroup: u32;
var<private> is_spare_subgroup: bool;

fn start_subgroup(id: u32) {
  subgroup = min(id, TEAMS * CHANNEL_SLICES - 1);
  is_spare_subgroup = id != subgroup;
}

fn own_team() -> u32 { return subgroup / CHANNEL_SLICES; }
fn own_slice() -> u32 { return subgroup % CHANNEL_SLICES; }
fn own_region() -> u32 {
  return (own_slice() * TILE_ROWS + own_team() * MATRIX_ROWS) * EXCHANGE_PITCH;
}

fn owned_row() -> u32 { return thread % TILE_ROWS; }
fn owned_part() -> u32 { return thread / TILE_ROWS; }
fn owns_part() -> bool {
  return ROW_PARTS * TILE_ROWS == WORKGROUP_THREADS || owned_part() < ROW_PARTS;
}
fn owned_chunk(i: u32) -> u32 { return owned_part() * OWN_CHUNKS + i; }
fn owned_row_in(slice: u32) -> u32 { return (slice * TILE_ROWS + owned_row()) * EXCHANGE_PITCH; }

fn read_sums(slice: u32, chunk: u32) -> Chunk {
  let start = owned_row_in(slice) + 2 * chunk;
  return widen(RawChunk(exchange[start], exchange[start + 1]), FORMAT_F32);
}

fn write_sums(slice: u32, chunk: u32, sums: Chunk) {
  UNROLLED(half, 2) {
    exchange[owned_row_in(slice) + 2 * chunk + half] = bitcast<vec4u>(sums[half]);
  }
}

fn add_product(sums: SumMatrix, left: LeftMatrix, right: RightMatrix) -> SumMatrix {
  return subgroupMatrixMultiplyAccumulate(left, right, sums);
}

fn store_sum_matrix(block: u32, sums: SumMatrix) {
  if is_spare_subgroup { return; }
  subgroupMatrixStore<row_major>(&exchange, own_region() + block * 2 * BLOCK_CHUNKS, sums,
                                 EXCHANGE_PITCH);
}

fn load_sum_matrix(block: u32) -> SumMatrix {
  return subgroupMatrixLoad<SumMatrix, row_major>(&exchange,
      own_region() + block * 2 * BLOCK_CHUNKS, EXCHANGE_PITCH);
}

fn to_operands(raw: RawChunk, format: u32) -> RawChunk {
  if format == OPERAND_FORMAT { return raw; }
  return narrow(widen(raw, format), OPERAND_FORMAT);
}
