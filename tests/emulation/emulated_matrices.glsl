// Takes the place of matrix_types.glsl, with arrays in the lane layouts of AMD and Intel.
//
// A lane has row `lane % MATRIX_ROWS`. Of a sum it has eight columns, and two lanes share a wider
// one. Kernels never index a right matrix, so a lane just keeps the columns that it needs.

#define SHARES_ROWS 0  // RDNA4: of a left matrix, a lane has the columns that it has of a sum.
#define WHOLE_ROWS 1   // RDNA3, Xe2 and Arc A: it has all 16, and the two lanes' sums alternate.

#if EMULATED_LAYOUT == WHOLE_ROWS
const uint LEFT_ELEMENTS = 16;
#else
const uint LEFT_ELEMENTS = 8;
#endif

#define SumMatrix float[8]
#define LeftMatrix Operand[LEFT_ELEMENTS]
#define RightMatrix uvec4[16]
#define ROW_MAJOR 0
#define COLUMN_MAJOR 1

uint lane_row() { return gl_SubgroupInvocationID % MATRIX_ROWS; }
uint lane_half() { return gl_SubgroupInvocationID / MATRIX_ROWS; }
uint left_column(uint element) { return LEFT_ELEMENTS == 16 ? element : 8 * lane_half() + element; }
uint sum_column(uint element) {
  return LEFT_ELEMENTS == 16 ? element * BLOCK_CHUNKS + lane_half() : left_column(element);
}

#define ZERO_SUMS float[8](0, 0, 0, 0, 0, 0, 0, 0)
#define RIGHT_ONES right_ones()

RightMatrix right_ones() {
  RightMatrix ones;
  UNROLLED(i, 16) ones[i] = uvec4(operand_pair(1, 1));
  return ones;
}

SumMatrix elementwise_product(SumMatrix first, SumMatrix second) {
  UNROLLED(i, 8) first[i] *= second[i];
  return first;
}

SumMatrix elementwise_sum(SumMatrix first, SumMatrix second) {
  UNROLLED(i, 8) first[i] += second[i];
  return first;
}

SumMatrix multiply_add(LeftMatrix left, RightMatrix right, SumMatrix sums) {
  // A loop, or a kernel's many products would take a driver a minute to compile.
  [[dont_unroll]] for (uint term = 0; term < 16; ++term) {
    float factor = float(left[term % LEFT_ELEMENTS]);
    if (LEFT_ELEMENTS == 8) factor = subgroupShuffle(factor, term / 8 * MATRIX_ROWS + lane_row());
    UNROLLED(i, 8)
      sums[i] += factor * float(operand_in(right[2 * i + term / 8][term / 2 % 4], term % 2));
  }
  return sums;
}

// Element `index` of a line, where a word has so many.
#define WORD_WITH(memory, line, index, in_word) \
  memory[(line) + (index) / (4 * in_word)][(index) / in_word % 4]
#define SUM_WORD(memory, start, pitch, i) \
  WORD_WITH(memory, (start) + lane_row() * (pitch), sum_column(i), 1)
#define OPERAND_AT(memory, line, index) operand_in(WORD_WITH(memory, line, index, 2), (index) % 2)

#define LOAD_SUMS(matrix, memory, start, pitch) \
  UNROLLED(at, 8) matrix[at] = uintBitsToFloat(SUM_WORD(memory, start, pitch, at))
#define STORE_SUMS(matrix, memory, start, pitch) \
  UNROLLED(at, 8) SUM_WORD(memory, start, pitch, at) = floatBitsToUint(matrix[at])
#define LOAD_LEFT(matrix, memory, start, pitch) \
  UNROLLED(at, LEFT_ELEMENTS)                   \
  matrix[at] = OPERAND_AT(memory, (start) + lane_row() * (pitch), left_column(at))
#define LOAD_RIGHT(matrix, memory, start, pitch, order)                                      \
  if (order == COLUMN_MAJOR) {                                                               \
    UNROLLED(at, 16) matrix[at] = memory[(start) + sum_column(at / 2) * (pitch) + at % 2];   \
  } else [[dont_unroll]]                                                                     \
    for (uint at = 0; at < 64; ++at)                                                         \
    matrix[at / 4][at % 4] =                                                                 \
        operand_pair(OPERAND_AT(memory, (start) + at % 8 * 2 * (pitch), sum_column(at / 8)), \
                     OPERAND_AT(memory, (start) + (at % 8 * 2 + 1) * (pitch), sum_column(at / 8)))
