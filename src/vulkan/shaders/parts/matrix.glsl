// Cooperative matrices, and which lane holds which of their elements.
//
// A subgroup has as many lanes as a matrix has chunks, so each lane holds eight elements. Vulkan
// does not say which; the host measures it (plan/lane_layout.hpp) and passes layouts and orders.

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

#define LeftMatrix coopmat<Operand, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseA>
#define RightMatrix \
  coopmat<Operand, gl_ScopeSubgroup, MATRIX_COLUMNS, MATRIX_COLUMNS, gl_MatrixUseB>
#define SumMatrix \
  coopmat<float, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

const uint LANES = MATRIX_ROWS * MATRIX_COLUMNS / 8;
const uint BLOCK_CHUNKS = MATRIX_COLUMNS / 8;  // Chunks in one row of a matrix.

uint nibble(uint table, uint index) { return (table >> (4 * index)) & 15u; }

uint moved_bit(uint layout_bits, uint slot, uint bit) {
  return ((slot >> bit) & 1u) << nibble(layout_bits, bit);
}

// A cell is row * MATRIX_COLUMNS + column. An element and a lane each give some of its bits.
uint element_cell(uint layout_bits, uint element) {
  return moved_bit(layout_bits, element, 0) | moved_bit(layout_bits, element, 1) |
         moved_bit(layout_bits, element, 2);
}

uint lane_cell(uint layout_bits) {
  uint slot = gl_SubgroupInvocationID * 8;
  return moved_bit(layout_bits, slot, 3) | moved_bit(layout_bits, slot, 4) |
         moved_bit(layout_bits, slot, 5) | moved_bit(layout_bits, slot, 6) |
         moved_bit(layout_bits, slot, 7);
}

uint row_of_element(uint layout_bits, uint element) {
  return lane_cell(layout_bits) / MATRIX_COLUMNS |
         element_cell(layout_bits, element) / MATRIX_COLUMNS;
}

uint column_of_element(uint layout_bits, uint element) {
  return lane_cell(layout_bits) % MATRIX_COLUMNS |
         element_cell(layout_bits, element) % MATRIX_COLUMNS;
}

float largest_magnitude(Chunk values, float so_far) {
  vec4 largest = max(abs(values[0]), abs(values[1]));
  return max(so_far, max(max(largest.x, largest.y), max(largest.z, largest.w)));
}

// The power of two that, divided out, leaves a magnitude just under 2^15.
float unit_for(float magnitude) {
  return uintBitsToFloat((clamp(floatBitsToUint(magnitude) >> 23, 15u, 254u) - 14) << 23);
}

float inverse_of_unit(float unit) { return uintBitsToFloat((254u << 23) - floatBitsToUint(unit)); }

uvec4 to_operands(RawChunk raw, uint format) {
  return format == OPERAND_FORMAT ? raw.first : narrow(widen(raw, format), OPERAND_FORMAT).first;
}
