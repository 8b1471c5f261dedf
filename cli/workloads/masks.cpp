#include "workloads/masks.hpp"

#include <algorithm>
#include <cmath>

#include "workloads/random_data.hpp"

namespace foveal::cli {
namespace {

// Before the window is applied. `row` is the mask's [sequence, head, query, 0].
std::vector<core::KeyRange> shown_runs(const Workload& workload, const core::Blocks& blocks,
                                       std::span<const std::int32_t> lists, const core::Axes& row) {
  const auto [sequence, head, query, unused] = row;
  const std::int64_t position = workload.kv_length - workload.q_length + query;
  std::vector<core::KeyRange> runs;
  if (blocks) {
    if (position < 0) return runs;
    for (const std::int64_t column : blocks.listed(head, position / blocks.size))
      runs.push_back({column * blocks.size, (column + 1) * blocks.size});
  } else if (const std::int64_t length = workload.picked_blocks * picked_block_tokens) {
    const auto first = static_cast<std::size_t>((sequence * workload.q_length + query) * length);
    for (const std::int64_t key : lists.subspan(first, static_cast<std::size_t>(length)))
      runs.push_back({key, key + 1});
  } else if (const std::int64_t keys = workload.scattered_run) {
    for (std::int64_t run = 0; run * keys < workload.kv_length; ++run) {
      if (is_own_run(run)) runs.push_back({run * keys, (run + 1) * keys});
    }
  } else {
    runs.push_back({0, workload.kv_length});
  }
  return runs;
}

}  // namespace

std::vector<std::int32_t> key_ranges_of(const Workload& workload) {
  const core::Window window = window_of(workload);
  std::vector<std::int32_t> ranges;
  for (std::int64_t position = workload.kv_length - workload.q_length;
       position < workload.kv_length; ++position) {
    const auto [begin, end] = window.keys(workload.kv_length, position);
    ranges.insert(ranges.end(), {static_cast<std::int32_t>(begin), static_cast<std::int32_t>(end)});
  }
  return ranges;
}

std::vector<std::byte> mask_of(const Workload& workload, std::span<const std::int32_t> lists) {
  const Tensor mask = signature_of(workload).mask;
  const auto [sequences, heads, queries, keys] = mask.shape;
  const bool is_boolean = mask.dtype == FOVEAL_DTYPE_BOOL;
  const std::int64_t size = core::size_of(mask.dtype);
  std::vector<std::byte> hidden_row(static_cast<std::size_t>(keys * size));
  for (std::int64_t key = 0; !is_boolean && key < keys; ++key)
    core::store_element(hidden_row.data() + key * size, mask.dtype, -HUGE_VAL);

  const core::Window window = window_of(workload);
  const std::optional<BlockLayout> layout = layout_of(workload);
  const core::Blocks blocks = layout ? core::read_blocks(layout->blocks()) : core::Blocks{};
  std::vector<std::byte> bytes;
  bytes.reserve(bytes_of(mask));
  core::for_each_row({sequences, heads, queries, keys}, [&](const core::Axes& row) {
    const auto start = bytes.insert(bytes.end(), hidden_row.begin(), hidden_row.end());
    const core::KeyRange visible =
        window.keys(workload.kv_length, workload.kv_length - queries + row[core::token_axis]);
    for (const core::KeyRange run : shown_runs(workload, blocks, lists, row)) {
      const auto [begin, end] = run.within(visible);
      std::fill(start + begin * size, start + end * size, std::byte{is_boolean});
    }
  });
  return bytes;
}

}  // namespace foveal::cli
