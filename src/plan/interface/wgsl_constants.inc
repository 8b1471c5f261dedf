// The constants that only WebGPU's kernels have, as in constants.inc.
CONSTANT(59, COMMON_VECTORS, common_vectors)      // Workgroup memory for single numbers.
CONSTANT(60, UNROLLED_VECTORS, unrolled_vectors)  // prefill_tiled: of its inner loops.
CONSTANT(61, KEY_LANES, key_lanes)                // decode_tiled: softmaxes that run side by side.
CONSTANT(62, OPERAND_FORMAT, operand_format)      // Of the matrices.
CONSTANT(63, ROW_PARTS, row_parts)                // Threads that share a row of a matrix.
CONSTANT(64, LANE_WIDTH, lane_width)              // decode_tiled: the threads of one such softmax.
