#include "plan/selection/pool.hpp"

#include <algorithm>

#include "plan/cache/row_stream.hpp"

namespace foveal::plan {

Choice choose_for(const core::Pool& signature, const Capabilities& capabilities) {
  const Constants constants = stream_constants(signature.rotary);
  return sole_kernel("pool", {.shader = Shader::pool, .constants = constants}, capabilities);
}

std::vector<Pass> schedule_for(const Choice& choice, const core::Pool& call,
                               const core::Scratch& /*scratch*/) {
  const core::Batch& batch = call.batch;
  PassBuilder<PoolParameters> builder;
  builder->options = {
      .flags = flag_if(batch.kv_lengths, HAS_KV_LENGTHS) | flag_if(batch.q_lengths, HAS_Q_LENGTHS) |
               flag_if(call.status, HAS_STATUS),
      .most_keys = to_u32(call.most_keys()),
      // With those that were cut off before it.
      .table_rows = to_u32(call.rotary.first_position + call.rotary.table_length())};
  builder->block_size = divisor_of(to_u32(call.block_size));
  builder->slots = divisor_of(std::max(to_u32(call.capacity()), 1U));
  builder->new_tokens = to_u32(batch.tokens);
  builder->keys = to_u32(call.capacity());
  builder.use(builder->kv_lengths, batch.kv_lengths);
  builder.use(builder->q_lengths, batch.q_lengths);
  use_rotary(builder, call.rotary);
  builder.use(builder->status, call.status);
  const std::uint32_t workgroups =
      use_stream(builder, builder->stream, {call.k, call.out, {}, call.norm, call.rotary.pairs()},
                 core::divide_up(batch.tokens, call.block_size));
  return dispatches_of(builder.pass(Role::whole_operation, {workgroups, 1, to_u32(batch.size)}),
                       choice.capabilities);
}

}  // namespace foveal::plan
