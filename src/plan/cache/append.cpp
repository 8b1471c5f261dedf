#include "plan/cache/append.hpp"

#include "plan/cache/parameters.hpp"
#include "plan/cache/row_stream.hpp"

namespace foveal::plan {
namespace {

std::uint32_t number_if_quantized(const core::Tensor& cached) {
  const core::CacheFormat* format = core::find_format(cached.dtype);
  return format != nullptr && format->is_quantized() ? number_of(*format) : FORMAT_NONE;
}

void set_formats(Constants& constants, const core::Append& signature) {
  constants.k_format = number_if_quantized(signature.cache.k);
  constants.v_format = number_if_quantized(signature.cache.v);
  if (!signature.writes_integers()) return;
  const std::uint32_t quants = signature.has_nibbles ? FORMAT_PLAIN_I4 : FORMAT_PLAIN_I8;
  if (signature.reads_integers()) constants.source_quants = quants;
  constants.k_format = constants.v_format = signature.reads_integers() ? FORMAT_PLAIN_I8 : quants;
}

void use_terms(PassBuilder<AppendParameters>& builder, ChannelTerms& parameters,
               const core::Tensor& terms, const core::Tensor& rows) {
  if (!terms) return;
  builder.use(parameters.values, terms);
  parameters.group_heads =
      divisor_of(to_u32(rows.shape[core::head_axis] / terms.shape[core::head_axis]));
}

void use_basis(PassBuilder<AppendParameters>& builder, const core::Append& call) {
  const auto& [centers, product_offsets, rotated_channels, rotates_queries] = call.basis;
  if (!centers) return;
  const std::int64_t heads = call.rebased_rows().shape[core::head_axis];
  const std::uint32_t stream = call.k ? K_STREAM : Q_STREAM;
  const std::uint32_t streams = 1U << stream | flag_if(rotates_queries, 1U << Q_STREAM);
  builder->options.flags |= CHANGES_BASIS;
  builder->basis = {.heads_per_center = divisor_of(to_u32(heads / centers.shape[core::head_axis])),
                    .centered_stream = stream,
                    .rotated_streams = rotated_channels != 0 ? streams : 0,
                    .rotated_chunks = to_u32(rotated_channels / 8)};
  builder.use(builder->basis.centers, centers);
  builder.use(builder->basis.product_offsets, product_offsets);
}

}  // namespace

Choice choose_for(const core::Append& signature, const Capabilities& capabilities) {
  Constants constants = stream_constants(signature.rotary);
  constants.cache_slots = slots_of(signature.cache);
  set_formats(constants, signature);
  constants.term_use = signature.terms.use;
  constants.scale_tile_vectors = stream_threads;
  constants.absent_flags |= flag_if(!signature.basis.centers, CHANGES_BASIS);
  return sole_kernel("append", {.shader = Shader::append, .constants = constants}, capabilities);
}

std::vector<Pass> schedule_for(const Choice& choice, const core::Append& call,
                               const core::Scratch& /*scratch*/) {
  if (call.batch.size == 0) return {};
  const core::Rotary& rotary = call.rotary;
  PassBuilder<AppendParameters> builder;
  builder->options = {.most_keys = to_u32(call.most_keys()),
                      .table_rows = to_u32(rotary.table_length())};
  use_cache_and_batch(builder, call, call.most_sequence_rows());
  use_rotary(builder, rotary);
  use_basis(builder, call);
  use_terms(builder, builder->terms[Q_STREAM], call.terms.q, call.q);
  use_terms(builder, builder->terms[K_STREAM], call.terms.k, call.k);
  use_terms(builder, builder->terms[V_STREAM], call.terms.v, call.v);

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
