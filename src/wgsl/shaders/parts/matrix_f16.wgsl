// The operands of a matrix kernel, where they are f16.

alias Operand = f16;
const CHUNK_VECTORS = 1u;

// Weights are made 2^12 times too large, or f16 would drop the long tail of a peaked row. That
// leaves room for scores a little above the row's reference.
const WEIGHT_HEADROOM = 12.0f;
const MOST_LAG = 3.9f;

// For values in f16's range.
fn as_operands(values: Chunk) -> RawChunk {
  return RawChunk(vec4u(bitcast<vec2u>(vec4h(values[0])), bitcast<vec2u>(vec4h(values[1]))),
                  vec4u());
}
