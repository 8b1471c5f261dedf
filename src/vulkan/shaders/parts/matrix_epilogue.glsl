// The usual output has the format of the operands, which the hardware converts to in one step.

bool has_operands_as_output() {
  return OUT_FORMAT == OPERAND_FORMAT && OUT_VECTORIZED != 0 && !has(HAS_GATE);
}

// Rounded weights can take a mean of the largest f16 past it. The product is too small to show,
// unless the value is NaN or infinite.
float saturated(float value) {
  const float LARGEST_F16 = 65504;
  if (OPERAND_FORMAT != FORMAT_F16) return value;
  return fma(value, SMALLEST_NORMAL, clamp(value, -LARGEST_F16, LARGEST_F16));
}

void store_chunk_of_row(RowEpilogue epilogue, uint chunk, Chunk weighted_values) {
  if (epilogue.is_partial || !has_operands_as_output()) {
    store_values(epilogue, chunk, weighted_values);
    return;
  }
  float values[8] = elements_of(weighted_values * epilogue.factor);
  uvec4 operands;
  UNROLLED(i, 4) operands[i] = operand_pair(saturated(values[2 * i]), saturated(values[2 * i + 1]));
  if (epilogue.is_stored)
    Vectors(epilogue.destination).at[chunk] = epilogue.is_padding ? uvec4(0) : operands;
}
