// The constants that only WebGPU's kernels read, as in constants.inc.
CONSTANT(67, COMMON_VECTORS, common_vectors)      // Workgroup memory for single numbers.
CONSTANT(68, OPERAND_FORMAT, operand_format)      // Of the matrices.
CONSTANT(69, ROW_PARTS, row_parts)                // Threads that share a row of a matrix.
