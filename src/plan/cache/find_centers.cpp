#include "plan/cache/find_centers.hpp"

#include "core/arithmetic.hpp"
#include "plan/pass_builder.hpp"

namespace foveal::plan {
namespace {

constexpr std::uint32_t center_threads = 64;

}  // namespace

Choice choose_for(const core::FindCenters& /*signature*/, const Capabilities& capabilities) {
  return sole_kernel(
      "find_centers",
      {.shader = Shader::find_centers, .constants = {.workgroup_threads = center_threads}},
      capabilities);
}

std::vector<Pass> schedule_for(const Choice& choice, const core::FindCenters& call,
                               const core::Scratch& /*scratch*/) {
  if (call.new_keys.is_empty()) return {};
  const auto [sequences, heads, tokens, channels] = call.new_keys.shape;
  PassBuilder<CenterParameters> builder;
  builder->options = {.flags = flag_if(call.batch.q_lengths, HAS_Q_LENGTHS),
                      .tokens = to_u32(tokens),
                      .channels = to_u32(channels)};
  builder.use(builder->new_keys, call.new_keys);
  builder.use(builder->centers, call.centers);
  builder.use(builder->kv_lengths, call.batch.kv_lengths);
  builder.use(builder->q_lengths, call.batch.q_lengths);
  const Grid grid{to_u32(heads), core::divide_up(to_u32(channels), center_threads),
                  to_u32(sequences)};
  return dispatches_of(builder.pass(Role::whole_operation, grid), choice.capabilities);
}

}  // namespace foveal::plan
