#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/rows.hpp"
#include "cpu/steps.hpp"

namespace foveal::cpu {
namespace {

void find_centers(const core::FindCenters& call, Executor& /*executor*/) {
  const core::Batch& batch = call.batch;
  core::for_each_row(call.centers.shape, [&](core::Axes index) {
    const core::Axes sequence{index[core::sequence_axis], 0, 0, 0};
    const std::int64_t tokens =
        batch.q_lengths ? std::min<std::int64_t>(number_at(batch.q_lengths, sequence), batch.tokens)
                        : batch.tokens;
    if (number_at(batch.kv_lengths, sequence) != tokens) return;
    for (; index.back() < call.centers.channels(); ++index.back()) {
      std::vector<float> samples;
      for (core::Axes key = index; key[core::token_axis] < std::min(tokens, core::center_samples);
           ++key[core::token_axis])
        samples.push_back(core::read_at<float>(call.new_keys.host_address(key)));
      write_at(call.centers.host_address(index), core::center_of(std::move(samples)));
    }
  });
}

}  // namespace

core::Explanation explain(const core::FindCenters& /*call*/) {
  return {{pass_of("find_centers", "once in a sequence, on the calling thread", 1)}};
}

std::unique_ptr<Step> make_step(const core::FindCenters& call, const Resources& /*resources*/) {
  return std::make_unique<PlainStep<core::FindCenters, find_centers>>(call);
}

}  // namespace foveal::cpu
