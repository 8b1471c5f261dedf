// Tests the matrix unit, and finds out which lane holds which element of a matrix.
// plan/device/lane_layout.cpp reads the report.
//
// Grid: one workgroup of one subgroup. The report has five tables, with PROBED_ELEMENTS floats for
// each lane. Three have the cells that it holds of a sum, a left and a right matrix. Then come a
// product of matrices that were loaded and stored, and one of matrices that were filled by element.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/memory.glsl"

#include "parts/matrix.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { ProbeParameters call; };

// Each holds its own number: the cells of a sum, then enough operands for either factor.
shared uvec4 numbered_cells[EXCHANGE_VECTORS];
const uint OPERANDS_AT = 2 * LANES;
const uint DEPTH_CHUNKS = DEPTH_BLOCKS * BLOCK_CHUNKS;
const float LAST_CELL = 255;

void report(uint table, uint element, float value) {
  uint index = (table * LANES + gl_SubgroupInvocationID) * PROBED_ELEMENTS + element;
  if (element < PROBED_ELEMENTS)
    Word(advance(address_from(call.report.address), index, uvec2(4, 0))).bits =
        floatBitsToUint(value);
}

Chunk numbers_of(uint chunk) {
  return Chunk(vec4(0, 1, 2, 3) + 8 * chunk, vec4(4, 5, 6, 7) + 8 * chunk);
}

void main() {
  uint lane = gl_SubgroupInvocationID;
  UNROLLED(part, 2) numbered_cells[2 * lane + part] = floatBitsToUint(numbers_of(lane)[part]);
  for (uint chunk = lane; chunk < EXCHANGE_VECTORS - OPERANDS_AT; chunk += LANES)
    numbered_cells[OPERANDS_AT + chunk] = narrow(numbers_of(chunk), OPERAND_FORMAT).first;
  barrier();

  SumMatrix sum;
  LeftMatrix left;
  RightMatrix right, by_columns;
  LOAD_SUMS(sum, numbered_cells, 0, 2 * BLOCK_CHUNKS);
  LOAD_LEFT(left, numbered_cells, OPERANDS_AT, DEPTH_CHUNKS);
  LOAD_RIGHT(right, numbered_cells, OPERANDS_AT, BLOCK_CHUNKS, ROW_MAJOR);
  LOAD_RIGHT(by_columns, numbered_cells, OPERANDS_AT, DEPTH_CHUNKS, COLUMN_MAJOR);
  SumMatrix product = multiply_add(left, by_columns, multiply_add(left, right, sum));
  barrier();
  STORE_SUMS(product, numbered_cells, 0, 2 * BLOCK_CHUNKS);
  barrier();
  UNROLLED(i, 8) report(3, i, uintBitsToFloat(numbered_cells[2 * lane + i / 4][i % 4]));

  // Each element is then written by itself, as the kernels do, with its cell counted backwards.
  UNROLLED(element, sum.length()) {
    report(0, element, sum[element]);
    sum[element] = LAST_CELL - sum[element];
  }
  UNROLLED(element, left.length()) {
    report(1, element, float(left[element]));
    left[element] = Operand(LAST_CELL - float(left[element]));
  }
#ifndef TRANSPOSED  // Those kernels only ever load a right matrix.
  UNROLLED(element, right.length()) {
    report(2, element, float(right[element]));
    right[element] = Operand(LAST_CELL - float(right[element]));
  }
#endif
  sum = multiply_add(left, right, sum);
  UNROLLED(element, sum.length()) report(4, element, sum[element]);
}
