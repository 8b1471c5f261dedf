// The constants that only WebGPU's kernels have, as in constants.inc.
CONSTANT(51, COMMON_VECTORS, common_vectors)      // Workgroup memory for single numbers.
CONSTANT(52, UNROLLED_VECTORS, unrolled_vectors)  // prefill_tiled: of its inner loops.
CONSTANT(53, KEY_LANES, key_lanes)                // decode_tiled: softmaxes that run side by side.
CONSTANT(54, OPERAND_FORMAT, operand_format)      // Of the matrices.
CONSTANT(55, ROW_PARTS, row_parts)                // Threads that share a row of a matrix.
CONSTANT(56, LANE_WIDTH, lane_width)              // decode_tiled: the threads of one such softmax.
