#include <algorithm>

#include "cpu/rows.hpp"
#include "cpu/steps.hpp"

namespace foveal::cpu {
namespace {

void recount(const core::Recount& call, Executor& /*executor*/) {
  for (const core::Recount::Count& count : call.counts) {
    core::for_each_row(count.out.shape, [&](const core::Axes& index) {
      const std::int64_t source = count.source.host_integer(index);
      const bool is_valid = count.valid.least <= source && source <= count.valid.most;
      const std::int64_t derived = source + count.addend + index[core::token_axis] * count.step;
      write_at(count.out.host_address(index),
               static_cast<std::int32_t>(
                   is_valid ? std::clamp(derived, count.kept.least, count.kept.most) : -1));
    });
  }
}

}  // namespace

core::Explanation explain(const core::Recount& /*call*/) {
  return {{pass_of("recount", "a few numbers, on the calling thread", 1)}};
}

std::unique_ptr<Step> make_step(const core::Recount& call, const Resources& /*resources*/) {
  return std::make_unique<PlainStep<core::Recount, recount>>(call);
}

}  // namespace foveal::cpu
