// Finds out which lane holds which element of a matrix; plan/lane_layout.cpp reads the report.
//
// Grid: one workgroup of one subgroup. The report has four tables of a float for each element of
// each lane: the cells held of a sum, a left and a right matrix, then a product that tests them.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/memory.glsl"

#include "parts/matrix.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { ProbeParameters call; };

shared uvec4 numbered_cells[EXCHANGE_VECTORS];  // As f32, then as operands.

void report(uint table, uint element, float value) {
  uint index = (table * LANES + gl_SubgroupInvocationID) * 8 + element;
  Word(advance(address_from(call.report.address), index, uvec2(4, 0))).bits =
      floatBitsToUint(value);
}

void main() {
  uint lane = gl_SubgroupInvocationID;
  Chunk numbers = Chunk(vec4(0, 1, 2, 3) + 8 * lane, vec4(4, 5, 6, 7) + 8 * lane);
  UNROLLED(part, 2) numbered_cells[2 * lane + part] = floatBitsToUint(numbers[part]);
  numbered_cells[2 * LANES + lane] = narrow(numbers, OPERAND_FORMAT).first;
  barrier();

  SumMatrix sum;
  LeftMatrix left;
  RightMatrix right;
  coopMatLoad(sum, numbered_cells, 0, 2 * BLOCK_CHUNKS, ROW_MAJOR);
  coopMatLoad(left, numbered_cells, 2 * LANES, BLOCK_CHUNKS, ROW_MAJOR);
  coopMatLoad(right, numbered_cells, 2 * LANES, BLOCK_CHUNKS, ROW_MAJOR);
  if (sum.length() != 8 || left.length() != 8 || right.length() != 8) {
    UNROLLED(table, 4)
      UNROLLED(element, 8) report(table, element, -1.0);
    return;
  }

  // The test fills each element with its slot number, as the kernels fill them: one at a time.
  UNROLLED(element, 8) {
    report(0, element, sum[element]);
    report(1, element, float(left[element]));
    report(2, element, float(right[element]));
    float slot = float(8 * lane + element);
    sum[element] = slot;
    left[element] = Operand(slot);
    right[element] = Operand(slot);
  }
  sum = coopMatMulAdd(left, right, sum);
  UNROLLED(element, 8) report(3, element, sum[element]);
}
