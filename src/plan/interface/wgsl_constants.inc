// The constants that only WebGPU's kernels read, as in constants.inc.
CONSTANT(75, COMMON_VECTORS, common_vectors)      // Workgroup memory for single numbers.
CONSTANT(76, OPERAND_FORMAT, operand_format)      // Of the matrices.
CONSTANT(77, ROW_PARTS, row_parts)                // Threads that share a row of a matrix.
