// What the kernels of `score`, `top_k` and `select` start with: how much of the past a query sees.
#include "memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { SelectParameters call; };

#include "untrusted.glsl"

// Both count from the first token of this pass's tile.
struct Queries {
  int count;
  int first_position;
};

Queries find_queries(uint sequence) {
  uint size = call.sizes.block_size.value;
  uint keys = call.sizes.blocks * size, tokens = call.sizes.tokens;
  if (has(HAS_KV_LENGTHS))
    keys = load_length(call.kv_lengths, sequence, keys + size - 1, FAULT_KV_LENGTH);
  if (has(HAS_Q_LENGTHS)) tokens = load_length(call.q_lengths, sequence, tokens, FAULT_Q_LENGTH);
  int count = int(tokens) - int(call.sizes.first_token);
  return Queries(count, int(keys) - count);
}

uint seen_tokens(Queries queries, uint token) {
  return int(token) < queries.count ? uint(max(queries.first_position + int(token) + 1, 0)) : 0;
}

uint seen_blocks(Queries queries, uint token) {
  return divide(seen_tokens(queries, token), call.sizes.block_size);
}

Address element_address(TensorView tensor, uint sequence, uint token, uint place) {
  return advance(row_address(tensor, sequence, 0, token), place, tensor.channel_stride);
}
