#include "cpu/rows.hpp"
#include "cpu/softmax_state.hpp"
#include "cpu/steps.hpp"

namespace foveal::cpu {
namespace {

constexpr std::int64_t task_rows = 64;

std::int64_t rows_of(const core::Merge& call) {
  return call.out.shape[0] * call.out.shape[1] * call.out.shape[2];
}

void merge_row(const Simd& simd, const core::Merge& call, const core::Axes& index) {
  FloatRow sums;
  FloatRow values;
  PartialRow total{{}, std::span(sums).first(format_of(call.out).channels)};
  for (const core::Merge::Part& part : call.parts) {
    const float lse = float_at(part.lse, index);
    if (lse == Statistics{}.log_sum_exp()) continue;  // Its values may be anything.
    total.absorb(simd, {lse, nan_unless_finite(lse, 1)},
                 load_row(simd, part.values, index, values.data()).data());
  }
  const bool has_keys = total.statistics.sum != 0;
  if (has_keys) simd.scale(total.weighted_values, total.statistics.normalizer());
  store_row(simd, has_keys ? sums.data() : zero_row.data(), call.out, index);
  if (call.lse) write_at(call.lse.host_address(index), total.statistics.log_sum_exp());
}

void merge(const core::Merge& call, Executor& executor) {
  const std::int64_t heads = call.out.shape[core::head_axis];
  const std::int64_t tokens = call.out.shape[core::token_axis];
  const std::int64_t channels = call.out.shape[core::channel_axis];
  const std::int64_t rows = rows_of(call);
  const auto elements = static_cast<double>(rows * channels * std::ssize(call.parts));
  executor.for_each(core::divide_up(rows, task_rows), element_cost * elements,
                    [&](std::int64_t task, Workspace& /*own*/) {
                      for (std::int64_t row = task * task_rows;
                           row < std::min((task + 1) * task_rows, rows); ++row)
                        merge_row(executor.simd(), call,
                                  {row / tokens / heads, row / tokens % heads, row % tokens, 0});
                    });
}

}  // namespace

core::Explanation explain(const core::Merge& call) {
  return {
      {pass_of("merge", "a run of rows for each task", core::divide_up(rows_of(call), task_rows))}};
}

std::unique_ptr<Step> make_step(const core::Merge& call, const Resources& /*resources*/) {
  return std::make_unique<PlainStep<core::Merge, merge>>(call);
}

}  // namespace foveal::cpu
