#include "plan/append.hpp"

#include "core/arithmetic.hpp"
#include "plan/cache_parameters.hpp"

namespace foveal::plan {
namespace {

using core::divide_up;

constexpr std::uint32_t append_threads = 128;

struct Stream {
  const core::Tensor &source, &destination, &scales;
  const core::RmsNorm& norm;
  std::int64_t turned_pairs;
};

// Returns the workgroups that it takes for one entry, or for all packed tokens.
std::uint32_t use_stream(PassBuilder<AppendParameters>& builder, RowStream& parameters,
                         const Stream& stream) {
  if (!stream.source) return 0;
  const auto [entries, heads, tokens, channels] = stream.source.shape;
  builder.use(parameters.source, stream.source);
  builder.use(parameters.destination, stream.destination);
  builder.use(parameters.scales, stream.scales);
  builder.use(parameters.norm_weight, stream.norm.weight);
  parameters.heads = divisor_of(to_u32(heads));
  parameters.channels = to_u32(channels);
  parameters.turned_pairs = to_u32(stream.turned_pairs);
  parameters.eps = stream.norm.eps;
  return divide_up(to_u32(heads * tokens), append_threads / divide_up(to_u32(channels), 8U));
}

}  // namespace

Choice choose_for(const core::Append& signature, const Capabilities& capabilities) {
  const Constants constants{.workgroup_threads = append_threads,
                            .exchange_vectors = 2 * append_threads,
                            .statistics_vectors = append_threads / 4,
                            .cache_slots = slots_of(signature.cache)};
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
    workgroups += use_stream(builder, parameters, stream);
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
