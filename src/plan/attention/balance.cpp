#include "plan/attention/balance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.hpp"

namespace foveal::plan {
namespace {

// Measured on an H100, as the keys that a tile could have processed in that time.
constexpr double start_and_end_keys = 160;  // Of any workgroup.
constexpr double partial_result_keys = 128;
constexpr double reduction_pass_keys = 100;
// A tall tile has twice the rows.
constexpr double tall_key_time = 1.7;

// The estimates are rough, and a plan of one stage is the simplest.
constexpr double least_gain = 1.04;
constexpr std::int64_t most_tail_splits = 8;

// The whole tiles start first.
double time_of(const Kernel& kernel, std::int64_t tile_keys, std::int64_t whole_tiles,
               std::int64_t split_tiles, std::int64_t splits) {
  const std::int64_t cores = kernel.resident_workgroups;
  const std::int64_t rounds = core::divide_up(whole_tiles, cores);
  const double tile = static_cast<double>(tile_keys) + start_and_end_keys;
  double time = static_cast<double>(rounds) * tile;
  if (split_tiles != 0) {
    const double piece = static_cast<double>(core::divide_up(tile_keys, splits)) +
                         start_and_end_keys + partial_result_keys;
    const std::int64_t in_last_round =
        (rounds * cores - whole_tiles) * static_cast<std::int64_t>(tile / piece);
    const std::int64_t later = std::max<std::int64_t>(split_tiles * splits - in_last_round, 0);
    time += static_cast<double>(core::divide_up(later, cores)) * piece + reduction_pass_keys;
  }
  return kernel.role == Role::most_rows ? tall_key_time * time : time;
}

// The tiles that are split are the first `count` along one axis of the grid.
struct Tail {
  std::int64_t TileGrid::* axis = nullptr;
  std::int64_t count = 0;
  std::int64_t splits = 1;
};

// The shortest with at least so many tiles. A reduction takes whole tokens.
std::int64_t tail_count(const Stage& whole, std::int64_t TileGrid::* axis, std::int64_t tiles) {
  const std::int64_t group_rows = whole.kernel->group_rows;
  const std::int64_t tile_rows = whole.kernel->pipeline.constants.tile_rows;
  const std::int64_t step =
      axis == &TileGrid::row_tiles ? group_rows / std::gcd(group_rows, tile_rows) : 1;
  const std::int64_t count = core::divide_up(tiles, whole.tiles() / whole.grid.*axis);
  return std::min(core::round_up(count, step), whole.grid.*axis);
}

std::vector<Stage> cut(const Stage& whole, const Tail& tail) {
  const std::int64_t keys = whole.split_keys * whole.splits;
  const auto with_splits = [&](std::int64_t splits) {
    Stage stage = whole;
    stage.splits = stage.reduced_splits = splits;
    stage.split_keys = core::divide_up(keys, splits);
    return stage;
  };
  Stage rest = with_splits(1);
  rest.grid.*tail.axis -= tail.count;
  rest.skipped.*tail.axis = tail.count;
  Stage split = with_splits(tail.splits);
  split.grid.*tail.axis = tail.count;
  split.partial_rows = {split.grid.sequences, split.heads(), split.covered_tokens(), 1};
  return rest.tiles() != 0 ? std::vector{rest, split} : std::vector{split};
}

}  // namespace

Balance balance(const Stage& whole, std::int64_t tile_keys, std::int64_t most_splits) {
  const Kernel& kernel = *whole.kernel;
  const std::int64_t tiles = whole.tiles();
  const std::int64_t split_now = whole.splits > 1 ? tiles : 0;
  const double time_now = time_of(kernel, tile_keys, tiles - split_now, split_now, whole.splits);
  const std::int64_t most_pieces = most_balanced_rows(kernel) / kernel.pipeline.constants.tile_rows;

  Tail best;
  double best_time = time_now / least_gain;
  for (const auto axis : {&TileGrid::sequences, &TileGrid::head_groups, &TileGrid::row_tiles}) {
    const std::int64_t count = tail_count(whole, axis, tiles % kernel.resident_workgroups);
    const std::int64_t split_tiles = tiles / whole.grid.*axis * count;
    for (std::int64_t splits = 2; count != 0 && splits <= std::min(most_splits, most_tail_splits) &&
                                  splits * split_tiles <= most_pieces;
         ++splits) {
      const double time = time_of(kernel, tile_keys, tiles - split_tiles, split_tiles, splits);
      if (time >= best_time) continue;
      best = {axis, count, splits};
      best_time = time;
    }
  }
  return best.count != 0 ? Balance{cut(whole, best), best_time} : Balance{{whole}, time_now};
}

// Three rounds of tiles of the usual height.
std::int64_t most_balanced_rows(const Kernel& kernel) {
  const Constants& constants = kernel.pipeline.constants;
  return std::int64_t{3} * kernel.resident_workgroups * constants.tile_rows /
         std::max(constants.row_blocks, 1U);
}

}  // namespace foveal::plan
