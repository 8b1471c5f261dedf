#include <algorithm>

#include "cpu/mask_reader.hpp"
#include "cpu/rows.hpp"
#include "cpu/steps.hpp"

namespace foveal::cpu {
namespace {

static_assert(core::summary_block_keys <= tile_keys);

std::int64_t summary_rows(const core::SummarizeMask& call) {
  const core::Axes& shape = call.summary.shape;
  return call.summary.is_empty() ? 0 : shape[0] * shape[1] * shape[2];
}

std::uint32_t summary_word(const core::SummarizeMask& call, MaskReader& reader, core::Axes word) {
  const auto [sequence, head, row, column] = word;
  const std::int64_t end_query =
      std::min((row + 1) * core::summary_queries, call.mask.values.shape[core::token_axis]);
  std::uint32_t bits = 0;
  for (std::int64_t query = row * core::summary_queries; query < end_query; ++query) {
    for (std::int64_t block = 0; block < core::summary_blocks; ++block) {
      const std::int64_t first = column * core::summary_keys + block * core::summary_block_keys;
      if (first >= call.keys()) break;
      reader.load({sequence, head, query, 0},
                  {first, std::min(first + core::summary_block_keys, call.keys())});
      const auto [shown, changed] = reader.bits();
      bits |= ((shown != 0 ? 1U : 0U) | (changed != 0 ? 1U << core::summary_blocks : 0U)) << block;
    }
  }
  return bits;
}

void summarize_mask(const core::SummarizeMask& call, Executor& executor) {
  const core::Axes& shape = call.summary.shape;
  const auto elements = static_cast<double>(summary_rows(call) * core::summary_queries) *
                        static_cast<double>(call.keys());
  executor.for_each(summary_rows(call), elements, [&](std::int64_t row, Workspace& /*own*/) {
    MaskReader reader(executor.simd(), call.mask);
    core::Axes word{row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2], 0};
    for (; word.back() < shape.back(); ++word.back())
      write_at(call.summary.host_address(word), summary_word(call, reader, word));
  });
}

}  // namespace

core::Explanation explain(const core::SummarizeMask& call) {
  return {{pass_of("summarize_mask", "a row of the summary for each task", summary_rows(call))}};
}

std::unique_ptr<Step> make_step(const core::SummarizeMask& call, const Resources& /*resources*/) {
  return std::make_unique<PlainStep<core::SummarizeMask, summarize_mask>>(call);
}

}  // namespace foveal::cpu
