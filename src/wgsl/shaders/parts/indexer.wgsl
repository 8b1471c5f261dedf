// What the kernels of `score`, `top_k` and `select` start with: how much of the past a query sees.
#include "common.wgsl"
#include "untrusted.wgsl"

@group(0) @binding(0) var<uniform> call: SelectParameters;

// Both count from the first token of this pass's tile.
struct Queries {
  count: i32,
  first_position: i32,
}

fn block_size() -> u32 { return call.sizes.block_size.value; }

// Every thread has to call it.
fn find_queries(sequence: u32) -> Queries {
  let most_keys =
      call.sizes.blocks * block_size() + select(0, block_size() - 1, is_given(KV_LENGTHS));
  let lengths = in_common(vec4u(load_length(KV_LENGTHS, call.kv_lengths, sequence, most_keys,
                                            FAULT_KV_LENGTH),
                                load_length(Q_LENGTHS, call.q_lengths, sequence, call.sizes.tokens,
                                            FAULT_Q_LENGTH),
                                0, 0));
  let count = i32(lengths.y) - i32(call.sizes.first_token);
  return Queries(count, i32(lengths.x) - count);
}

fn seen_tokens(queries: Queries, token: u32) -> u32 {
  return select(0, u32(max(queries.first_position + i32(token) + 1, 0)),
                i32(token) < queries.count);
}

// `select` keeps its scores in the scratch.
fn scores_ref() -> TensorRef {
  if is_given(SCORES) { return SCORES; }
  return SCRATCH;
}
