// The operands of a matrix kernel, where they are f32, as on Apple's chips.

alias Operand = f32;
const CHUNK_VECTORS = 2u;

const WEIGHT_HEADROOM = 0.0f;
const MOST_LAG = 16.0f;

fn as_operands(values: Chunk) -> RawChunk { return narrow(values, FORMAT_F32); }
