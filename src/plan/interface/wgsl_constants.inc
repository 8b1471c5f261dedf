// The constants that only WebGPU's kernels have, as in constants.inc.
CONSTANT(56, COMMON_VECTORS, common_vectors)      // Workgroup memory for single numbers.
CONSTANT(57, UNROLLED_VECTORS, unrolled_vectors)  // prefill_tiled: of its inner loops.
CONSTANT(58, KEY_LANES, key_lanes)                // decode_tiled: softmaxes that run side by side.
CONSTANT(59, OPERAND_FORMAT, operand_format)      // Of the matrices.
CONSTANT(60, ROW_PARTS, row_parts)                // Threads that share a row of a matrix.
CONSTANT(61, LANE_WIDTH, lane_width)              // decode_tiled: the threads of one such softmax.
