#include "demand.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace foveal::cli {
namespace {

// The keys from `begin` up to `end` that a query sees.
double visible_among(const Workload& workload, std::int64_t position, std::int64_t begin,
                     std::int64_t end) {
  const KeyRange keys = visible_keys(workload, position);
  return static_cast<double>(
      std::max<std::int64_t>(std::min(end, keys.end) - std::max(begin, keys.begin), 0));
}

Demand block_demand(const Workload& workload, const core::Attend& call) {
  const core::Blocks& blocks = call.blocks;
  const std::int64_t first = std::max<std::int64_t>(workload.kv_length - workload.q_length, 0);
  double pairs = 0;
  std::set<std::pair<std::int64_t, std::int64_t>> read_blocks;  // KV head and column.
  for (std::int64_t head = 0; head < workload.q_heads; ++head) {
    for (std::int64_t row = first / blocks.size; row * blocks.size < workload.kv_length; ++row) {
      const std::int64_t end = std::min((row + 1) * blocks.size, workload.kv_length);
      for (const std::int64_t column : blocks.listed(head % blocks.layouts(), row)) {
        read_blocks.emplace(head / call.group_size(), column);
        for (std::int64_t position = std::max(first, row * blocks.size); position < end; ++position)
          pairs +=
              visible_among(workload, position, column * blocks.size, (column + 1) * blocks.size);
      }
    }
  }
  const auto read_keys = static_cast<double>(std::ssize(read_blocks) * blocks.size);
  return {pairs * static_cast<double>(workload.batch),
          std::min(read_keys / static_cast<double>(workload.kv_heads * workload.kv_length), 1.0)};
}

}  // namespace

KeyRange visible_keys(const Workload& workload, std::int64_t position) {
  const std::int64_t end =
      workload.causal ? std::max<std::int64_t>(position + 1, 0) : workload.kv_length;
  return {workload.window != 0 ? std::max<std::int64_t>(end - workload.window, 0) : 0, end};
}

Demand demand_of(const Workload& workload, const core::Attend& call) {
  if (call.blocks) return block_demand(workload, call);
  double pairs = 0;
  for (std::int64_t later = 0; later < workload.q_length; ++later)
    pairs += visible_among(workload, workload.kv_length - 1 - later, 0, workload.kv_length);
  pairs *= static_cast<double>(workload.batch * workload.q_heads);
  if (workload.picked_blocks == 0) return {pairs};
  // What random lists give on average.
  const double share = std::min(static_cast<double>(workload.picked_blocks * picked_block_tokens) /
                                    static_cast<double>(workload.kv_length),
                                1.0);
  return {pairs * share, 1 - std::pow(1 - share, workload.q_length)};
}

}  // namespace foveal::cli
