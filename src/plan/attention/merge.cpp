#include "plan/attention/merge.hpp"

#include "core/arithmetic.hpp"
#include "plan/pass_builder.hpp"

namespace foveal::plan {
namespace {

constexpr std::uint32_t merge_threads = 128;

}  // namespace

Choice choose_for(const core::Merge& /*signature*/, const Capabilities& capabilities) {
  return sole_kernel("merge",
                     {.shader = Shader::merge, .constants = {.workgroup_threads = merge_threads}},
                     capabilities);
}

std::vector<Pass> schedule_for(const Choice& choice, const core::Merge& call,
                               const core::Scratch& /*scratch*/) {
  const auto [batch, heads, q_length, value_dim] = call.out.shape;
  PassBuilder<MergeParameters> builder;
  builder->part_count = static_cast<uint>(call.parts.size());
  builder->q_length = to_u32(q_length);
  builder->value_dim = to_u32(value_dim);
  builder.use(builder->result.values, call.out);
  builder.use(builder->result.lse, call.lse);
  MergePart* next_part = std::data(builder->parts);
  for (const core::Merge::Part& part : call.parts) {
    builder.use(next_part->values, part.values);
    builder.use(next_part->lse, part.lse);
    ++next_part;
  }

  const std::uint32_t rows = merge_threads / core::divide_up(to_u32(value_dim), 8U);
  const Grid grid{core::divide_up(to_u32(q_length), rows), to_u32(heads), to_u32(batch)};
  return dispatches_of(builder.pass(Role::whole_operation, grid, next_part), choice.capabilities);
}

}  // namespace foveal::plan
