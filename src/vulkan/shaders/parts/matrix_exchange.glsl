// Shared memory through which lanes and subgroups pass matrices.
//
// Subgroups work in teams of CHANNEL_SLICES. A team has one block of rows and the same keys; each
// member has a slice of the channels, which keeps a wide head in registers.
//
// Outside the matrices, a lane owns one row and one chunk of each block: chunk number `lane`, if
// the block is read row by row.

const uint SUBGROUPS = WORKGROUP_THREADS / LANES;
const uint REGION_VECTORS = EXCHANGE_VECTORS / SUBGROUPS;
const uint SUM_BLOCK_VECTORS = 2 * LANES;

shared uvec4 exchange[EXCHANGE_VECTORS];

uint own_slice() { return gl_SubgroupID % CHANNEL_SLICES; }
uint own_team() { return gl_SubgroupID / CHANNEL_SLICES; }
uint subgroup_major_index() { return gl_SubgroupID * LANES + gl_SubgroupInvocationID; }
uint owned_row() { return gl_SubgroupInvocationID / BLOCK_CHUNKS; }
uint owned_chunk() { return gl_SubgroupInvocationID % BLOCK_CHUNKS; }
uint owner_of(uint row) { return row * BLOCK_CHUNKS; }

uint region_of(uint subgroup) { return subgroup * REGION_VECTORS; }

// The end of a subgroup's region, for what only its own lanes read.
uint private_block() { return region_of(gl_SubgroupID + 1) - SUM_BLOCK_VECTORS; }

void write_lane_chunk(uint block_start, Chunk values) {
  exchange[block_start + 2 * gl_SubgroupInvocationID] = floatBitsToUint(values[0]);
  exchange[block_start + 2 * gl_SubgroupInvocationID + 1] = floatBitsToUint(values[1]);
}

Chunk read_lane_chunk(uint block_start) {
  return Chunk(uintBitsToFloat(exchange[block_start + 2 * gl_SubgroupInvocationID]),
               uintBitsToFloat(exchange[block_start + 2 * gl_SubgroupInvocationID + 1]));
}

void write_sums(uint block_start, SumMatrix sums) {
  STORE_SUMS(sums, exchange, block_start, 2 * BLOCK_CHUNKS);
}

Chunk read_private_block() {
  subgroupBarrier();
  Chunk owned = read_lane_chunk(private_block());
  subgroupBarrier();
  return owned;
}

// Of the lane's chunks of its first block and its last.
LeftMatrix left_matrix_of(uvec4 first, uvec4 last) {
  uint start = private_block() + DEPTH_BLOCKS * gl_SubgroupInvocationID;
  exchange[start] = first;
  if (DEPTH_BLOCKS == 2) exchange[start + 1] = last;
  subgroupBarrier();
  LeftMatrix matrix;
  LOAD_LEFT(matrix, exchange, private_block(), DEPTH_BLOCKS * BLOCK_CHUNKS);
  subgroupBarrier();
  return matrix;
}

SumMatrix sum_matrix_of(Chunk owned) {
  write_lane_chunk(private_block(), owned);
  subgroupBarrier();
  SumMatrix matrix;
  LOAD_SUMS(matrix, exchange, private_block(), 2 * BLOCK_CHUNKS);
  subgroupBarrier();
  return matrix;
}
