#include "workloads/demand.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace foveal::cli {
namespace {

Demand block_demand(const Workload& workload, const core::Blocks& blocks) {
  const core::Window window = window_of(workload);
  const std::int64_t first = std::max<std::int64_t>(workload.kv_length - workload.q_length, 0);
  double pairs = 0;
  std::set<std::pair<std::int64_t, std::int64_t>> read_blocks;  // KV head and column.
  for (std::int64_t head = 0; head < workload.q_heads; ++head) {
    for (std::int64_t row = first / blocks.size; row * blocks.size < workload.kv_length; ++row) {
      const std::int64_t end = std::min((row + 1) * blocks.size, workload.kv_length);
      for (const std::int64_t column : blocks.listed(head % blocks.layouts(), row)) {
        read_blocks.emplace(head / (workload.q_heads / workload.kv_heads), column);
        const core::KeyRange block{column * blocks.size, (column + 1) * blocks.size};
        for (std::int64_t position = std::max(first, row * blocks.size); position < end; ++position)
          pairs +=
              static_cast<double>(window.keys(workload.kv_length, position).within(block).size());
      }
    }
  }
  const auto read_keys = static_cast<double>(std::ssize(read_blocks) * blocks.size);
  return {pairs * static_cast<double>(workload.batch),
          std::min(read_keys / static_cast<double>(workload.kv_heads * workload.kv_length), 1.0)};
}

}  // namespace

Demand demand_of(const Workload& workload) {
  if (const std::optional<BlockLayout> layout = layout_of(workload))
    return block_demand(workload, core::read_blocks(layout->blocks()));
  const core::Window window = window_of(workload);
  double pairs = 0;
  for (std::int64_t later = 0; later < workload.q_length; ++later)
    pairs +=
        static_cast<double>(window.keys(workload.kv_length, workload.kv_length - 1 - later).size());
  pairs *= static_cast<double>(workload.batch * workload.q_heads);
  if (workload.scattered_run != 0) return {pairs / 4, 0.25};
  if (workload.picked_blocks == 0) return {pairs};
  // What random lists give on average.
  const double share = std::min(static_cast<double>(workload.picked_blocks * picked_block_tokens) /
                                    static_cast<double>(workload.kv_length),
                                1.0);
  return {pairs * share, 1 - std::pow(1 - share, workload.q_length)};
}

}  // namespace foveal::cli
