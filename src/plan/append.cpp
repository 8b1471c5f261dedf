#include "plan/append.hpp"

#include "plan/cache_parameters.hpp"
#include "plan/row_stream.hpp"

namespace foveal::plan {

Choice choose_for(const core::Append& signature, const Capabilities& capabilities) {
  Constants constants = stream_constants;
  constants.cache_slots = slots_of(signature.cache);
  return sole_kernel("append", {.shader = Shader::append, .constants = constants}, capabilities);
}

std::vector<Pass> schedule_for(const Choice& choice, const core::Append& call,
                               const core::Scratch& /*scratch*/) {
  if (call.batch.size == 0) return {};
  const core::Rotary& rotary = call.rotary;
  PassBuilder<AppendParameters> builder;
  builder->options = {.flags = flag_if(rotary.positions, HAS_ROTARY_POSITIONS) |
                               flag_if(rotary.interleaved, IS_INTERLEAVED),
                      .most_keys = to_u32(call.most_keys()),
                      .first_table_position = to_u32(rotary.first_position),
                      .table_rows = to_u32(rotary.table_length())};
  use_cache_and_batch(builder, call, call.most_entry_rows());
  builder.use(builder->cosines, rotary.cos);
  builder.use(builder->sines, rotary.sin);
  builder.use(builder->positions, rotary.positions);

  const core::Tensor no_scales;
  const core::RmsNorm no_norm;
  std::uint32_t workgroups = 0;
  const auto add_stream = [&](RowStream& parameters, const Stream& stream) {
    parameters.first_workgroup = workgroups;
    workgroups += use_stream(builder, parameters, stream, call.batch.tokens);
  };
  add_stream(builder->streams[Q_STREAM],
             {call.q, call.q_out, no_scales, call.q_norm, rotary.pairs()});
  add_stream(builder->streams[K_STREAM],
             {call.k, call.cache.k, call.cache.k_scales, call.k_norm, rotary.pairs()});
  add_stream(builder->streams[V_STREAM], {call.v, call.cache.v, call.cache.v_scales, no_norm, 0});

  const Grid grid{workgroups, 1, call.batch.is_packed() ? 1 : to_u32(call.batch.size)};
  return dispatches_of(builder.pass(Role::whole_operation, grid), choice.capabilities);
}

}  // namespace foveal::plan
