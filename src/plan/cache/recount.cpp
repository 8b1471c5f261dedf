#include "plan/cache/recount.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "plan/pass_builder.hpp"

namespace foveal::plan {
namespace {

constexpr std::uint32_t recount_threads = 128;

}  // namespace

Choice choose_for(const core::Recount& /*signature*/, const Capabilities& capabilities) {
  return sole_kernel(
      "recount", {.shader = Shader::recount, .constants = {.workgroup_threads = recount_threads}},
      capabilities);
}

std::vector<Pass> schedule_for(const Choice& choice, const core::Recount& call,
                               const core::Scratch& /*scratch*/) {
  PassBuilder<RecountParameters> builder;
  std::uint32_t largest = 0;
  Count* next = std::data(builder->counts);
  for (const core::Recount::Count& count : call.counts) {
    const std::uint32_t tokens = to_u32(count.out.shape[core::token_axis]);
    *next = {.tokens = divisor_of(std::max(tokens, 1U)),
             .size = to_u32(count.out.shape[core::sequence_axis]) * tokens,
             .least_valid = static_cast<int>(count.valid.least),
             .most_valid = static_cast<int>(count.valid.most),
             .addend = static_cast<int>(count.addend),
             .step = static_cast<int>(count.step),
             .least_kept = static_cast<int>(count.kept.least),
             .most_kept = static_cast<int>(count.kept.most)};
    builder.use(next->source, count.source);
    builder.use(next->destination, count.out);
    largest = std::max(largest, next->size);
    ++next;
  }
  const Grid grid{core::divide_up(largest, recount_threads), to_u32(std::ssize(call.counts)), 1};
  return dispatches_of(builder.pass(Role::whole_operation, grid), choice.capabilities);
}

}  // namespace foveal::plan
