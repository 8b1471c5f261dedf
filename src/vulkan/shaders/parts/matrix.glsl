// Cooperative matrices, and which lane holds which of their elements.
//
// A subgroup has as many lanes as a sum has chunks, so each lane holds eight elements. Vulkan
// does not say which; the host measures it (plan/device/lane_layout.hpp) and passes layouts and
// orders.

#ifdef FLAVOUR_BF16
#define Operand bfloat16_t
const uint OPERAND_FORMAT = FORMAT_BF16;
Operand operand_in(uint word, uint half_index) {
  return uintBitsToBFloat16EXT(unpackUint2x16(word)[half_index]);
}
uint operand_pair(float low, float high) {
  return packUint2x16(bfloat16BitsToUintEXT(bf16vec2(low, high)));
}
#else
#define Operand float16_t
const uint OPERAND_FORMAT = FORMAT_F16;
Operand operand_in(uint word, uint half_index) { return unpackFloat2x16(word)[half_index]; }
uint operand_pair(float low, float high) { return packFloat2x16(f16vec2(low, high)); }
#endif

const uint LANES = MATRIX_ROWS * MATRIX_COLUMNS / 8;
const uint BLOCK_CHUNKS = MATRIX_COLUMNS / 8;  // Chunks in one row of a block, which is a sum.

// A left matrix spans so many blocks, which is two on Intel.
#ifdef TRANSPOSED
const bool IS_TRANSPOSED = true;
const uint DEPTH_BLOCKS = MATRIX_DEPTH / MATRIX_COLUMNS;
#else
const bool IS_TRANSPOSED = false;
const uint DEPTH_BLOCKS = 1;
#endif
// Visits the first block of each.
#define EACH_LEFT_MATRIX(block, count) \
  [[unroll]] for (uint block = 0; block < (count); block += DEPTH_BLOCKS)

#ifdef EMULATED_LAYOUT  // Only in tests.
#include "emulated_matrices.glsl"
#else
#include "matrix_types.glsl"
#endif

uint nibble(uint table, uint index) { return (table >> (4 * index)) & 15u; }

uint moved_bit(uint layout_bits, uint lane_element, uint bit) {
  return ((lane_element >> bit) & 1u) << nibble(layout_bits, bit);
}

// A cell is row * MATRIX_COLUMNS + column. An element and a lane each give some of its bits.
uint element_cell(uint layout_bits, uint element) {
  return moved_bit(layout_bits, element, 0) | moved_bit(layout_bits, element, 1) |
         moved_bit(layout_bits, element, 2);
}

uint lane_cell(uint layout_bits) {
  uint lane_element = gl_SubgroupInvocationID * 8;
  return moved_bit(layout_bits, lane_element, 3) | moved_bit(layout_bits, lane_element, 4) |
         moved_bit(layout_bits, lane_element, 5) | moved_bit(layout_bits, lane_element, 6) |
         moved_bit(layout_bits, lane_element, 7);
}

uint row_of_element(uint layout_bits, uint element) {
  return lane_cell(layout_bits) / MATRIX_COLUMNS |
         element_cell(layout_bits, element) / MATRIX_COLUMNS;
}

uint column_of_element(uint layout_bits, uint element) {
  return lane_cell(layout_bits) % MATRIX_COLUMNS |
         element_cell(layout_bits, element) % MATRIX_COLUMNS;
}

uvec4 to_operands(RawChunk raw, uint format) {
  return format == OPERAND_FORMAT ? raw.first : narrow(widen(raw, format), OPERAND_FORMAT).first;
}
