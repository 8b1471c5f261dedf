// The constants that only WebGPU's kernels have, as in constants.inc.
CONSTANT(64, COMMON_VECTORS, common_vectors)      // Workgroup memory for single numbers.
CONSTANT(65, UNROLLED_VECTORS, unrolled_vectors)  // prefill_tiled: of its inner loops.
CONSTANT(66, KEY_LANES, key_lanes)                // decode_tiled: softmaxes that run side by side.
CONSTANT(67, OPERAND_FORMAT, operand_format)      // Of the matrices.
CONSTANT(68, ROW_PARTS, row_parts)                // Threads that share a row of a matrix.
CONSTANT(69, LANE_WIDTH, lane_width)              // decode_tiled: the threads of one such softmax.
