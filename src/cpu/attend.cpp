// Shares `attend` out among the threads. A task is a tile of rows. When the tiles are too few or
// too unequal for that, a task is one split of a tile's keys, and a second pass reduces the parts.
// Both ways do the same arithmetic in the same order.
#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "cpu/epilogue.hpp"
#include "cpu/online_softmax.hpp"
#include "cpu/rows.hpp"
#include "cpu/steps.hpp"

namespace foveal::cpu {
namespace {

// A call whose parts need more has rows enough for every thread.
constexpr double most_scratch_bytes = 16 << 20;

// A row's part, in scratch, is its weighted values and then its statistics.
std::size_t part_floats(const core::Attend& call) { return pitch_for(to_size(call.value_dim())); }

double bytes_of_parts(const core::Attend& call, std::int64_t queries, std::int64_t splits) {
  return static_cast<double>(queries * call.q_heads()) * static_cast<double>(splits) *
         static_cast<double>(part_floats(call) * sizeof(float));
}

class AttendStep final : public Step {
 public:
  AttendStep(const core::Attend& call, const Resources& resources)
      : call_(call),
        tiles_(call),
        scratch_(resources.scratch),
        columns_(resources.threads * most_seen_columns(call)) {}

  void run(Executor& executor) override {
    tiles_.read_lengths(executor);
    const Load load = weigh();
    if (call_.max_visible_keys != 0) {
      executor.for_each(tiles_.count(), load.places, [&](std::int64_t task, Workspace& /*own*/) {
        check_promise(executor, tiles_.at(task));
      });
    }
    splits_ = Splits::most(call_, load.most_places);
    if (is_worth_splitting(load, executor.threads())) {
      // The heads of a split are neighbours, as their keys are in a token-major cache.
      executor.for_each(
          tiles_.count() * splits_, load.cost, [&](std::int64_t task, Workspace& own) {
            run_split(executor, own, tiles_.at(task % tiles_.count()), task / tiles_.count());
          });
      executor.for_each(tiles_.count(),
                        element_cost * bytes_of_parts(call_, tiles_.queries(), splits_) / 4,
                        [&](std::int64_t task, Workspace& own) {
                          reduce_splits(executor, own, tiles_.at(task));
                        });
    } else {
      executor.for_each(tiles_.count(), load.cost, [&](std::int64_t task, Workspace& own) {
        run_tile(executor, own, tiles_.at(task));
      });
    }
    if (!call_.batch.is_packed()) pad(executor);
  }

 private:
  struct Load {
    std::int64_t most_places = 0;
    double places = 0;  // Of all tiles.
    double cost = 0;
  };
  using Totals = std::array<PartialRow, most_tile_rows>;

  [[nodiscard]] Load weigh() const {
    const TileShape shape(call_);
    const auto channels = static_cast<double>(call_.head_dim() + call_.value_dim());
    Load load;
    for (const Sequence& sequence : tiles_.sequences()) {
      if (sequence.queries.count == 0) continue;
      const std::int64_t iterator = most_places(call_, sequence.kv_length);
      const auto tiles =
          static_cast<double>(sequence.token_tiles * shape.head_tiles * call_.cache.heads());
      const auto rows = static_cast<double>(sequence.queries.count * call_.q_heads());
      load.most_places = std::max(load.most_places, iterator);
      load.places += tiles * static_cast<double>(iterator);
      load.cost +=
          channels * (static_cast<double>(iterator) * (rows + 4 * tiles) + element_cost * rows);
    }
    return load;
  }

  [[nodiscard]] bool is_worth_splitting(const Load& load, std::size_t threads) const {
    constexpr std::size_t tasks_per_thread = 16;
    const double even_share = load.places / static_cast<double>(tasks_per_thread * threads);
    return splits_ > 1 && static_cast<double>(load.most_places) > even_share &&
           bytes_of_parts(call_, tiles_.queries(), splits_) <=
               static_cast<double>(scratch_.size_bytes());
  }

  // Each of the mask's own heads is counted once.
  void check_promise(Executor& executor, const RowTile& tile) const {
    const std::int64_t heads = call_.mask.values.strides[core::head_axis] != 0
                                   ? call_.mask.values.shape[core::head_axis]
                                   : 1;
    MaskReader reader(executor.simd(), call_.mask);
    tile.for_each_row([&](std::size_t /*row*/, std::int64_t token, const core::Axes& index) {
      if (index[core::head_axis] >= heads) return;
      std::int64_t shown = 0;
      for (KeyRange keys = tile.visible_keys(call_, token); keys.size() > 0;
           keys.begin += to_signed(tile_keys)) {
        reader.load(index, {keys.begin, std::min(keys.begin + to_signed(tile_keys), keys.end)});
        shown += std::popcount(reader.bits().shown);
      }
      executor.holds(shown <= call_.max_visible_keys, FOVEAL_FAULT_VISIBLE_KEYS);
    });
  }

  [[nodiscard]] KeyIterator key_iterator_of(Executor& executor, const Workspace& own,
                                            const RowTile& tile) {
    const std::size_t room = most_seen_columns(call_);
    return {call_, tile, executor, std::span(columns_).subspan(own.thread * room, room)};
  }

  static KeyRange places_of(const KeyIterator& iterator, const Splits& splits, std::int64_t split) {
    const std::int64_t begin = split * splits.places_each;
    return {begin, std::min(begin + splits.places_each, iterator.places())};
  }

  [[nodiscard]] PartialRow empty_total(Workspace& own, std::size_t row) const {
    const std::size_t channels = to_size(call_.value_dim());
    return {{}, {own.totals.with_columns(channels)[row], channels}};
  }

  void run_tile(Executor& executor, Workspace& own, const RowTile& tile) {
    if (tile.rows() == 0) return;
    const KeyIterator iterator = key_iterator_of(executor, own, tile);
    const Splits splits(call_, tile.rows(), iterator.places());
    OnlineSoftmax softmax(call_, tile, executor, own);
    Totals totals;
    for (std::size_t row = 0; row < tile.rows(); ++row) totals[row] = empty_total(own, row);
    for (std::int64_t split = 0; split < splits.count; ++split) {
      softmax.run(iterator, places_of(iterator, splits, split));
      for (std::size_t row = 0; row < tile.rows(); ++row)
        totals[row].absorb(executor.simd(), softmax.statistics(row), softmax.weighted_values(row));
    }
    tile.for_each_row([&](std::size_t row, std::int64_t token, const core::Axes& index) {
      finish_row(executor.simd(), call_, *tile.sequence, tile.position_of(token), index,
                 totals[row]);
    });
  }

  [[nodiscard]] std::span<float> part_of(const Sequence& sequence, const core::Axes& index,
                                         std::int64_t split) const {
    const std::int64_t query =
        sequence.queries_before + index[core::token_axis] - sequence.queries.first;
    const std::int64_t row = query * call_.q_heads() + index[core::head_axis];
    return scratch_.subspan(to_size(row * splits_ + split) * part_floats(call_),
                            part_floats(call_));
  }

  void run_split(Executor& executor, Workspace& own, const RowTile& tile, std::int64_t split) {
    if (tile.rows() == 0) return;
    const KeyIterator iterator = key_iterator_of(executor, own, tile);
    const Splits splits(call_, tile.rows(), iterator.places());
    std::optional<OnlineSoftmax> softmax;
    if (split < splits.count)
      softmax.emplace(call_, tile, executor, own).run(iterator, places_of(iterator, splits, split));
    tile.for_each_row([&](std::size_t row, std::int64_t /*token*/, const core::Axes& index) {
      const std::span<float> part = part_of(*tile.sequence, index, split);
      const Statistics statistics = softmax ? softmax->statistics(row) : Statistics{};
      if (softmax) std::copy_n(softmax->weighted_values(row), part.size(), part.begin());
      part[part.size() - 2] = statistics.maximum;
      part.back() = statistics.sum;
    });
  }

  void reduce_splits(Executor& executor, Workspace& own, const RowTile& tile) const {
    tile.for_each_row([&](std::size_t /*row*/, std::int64_t token, const core::Axes& index) {
      PartialRow total = empty_total(own, 0);
      for (std::int64_t split = 0; split < splits_; ++split) {
        const std::span<float> part = part_of(*tile.sequence, index, split);
        total.absorb(executor.simd(), {part[part.size() - 2], part.back()}, part.data());
      }
      finish_row(executor.simd(), call_, *tile.sequence, tile.position_of(token), index, total);
    });
  }

  void pad(Executor& executor) const {
    const std::int64_t heads = call_.q_heads();
    const std::int64_t rows = (call_.batch.size * call_.batch.tokens - tiles_.queries()) * heads;
    if (rows == 0) return;
    executor.for_each(call_.batch.size * heads,
                      element_cost * static_cast<double>(rows * call_.value_dim()),
                      [&](std::int64_t task, Workspace& /*own*/) {
                        store_padding(executor.simd(), call_,
                                      tiles_.sequences()[to_size(task / heads)], task % heads);
                      });
  }

  const core::Attend& call_;
  RowTiles tiles_;
  std::span<float> scratch_;
  std::vector<std::int32_t> columns_;
  std::int64_t splits_ = 1;  // That each row has room for.
};

}  // namespace

core::Explanation explain(const core::Attend& call) {
  check_tuning(call.tuning);
  const TileShape shape(call);
  const std::int64_t sequences = call.q.shape[core::sequence_axis];
  const std::int64_t tiles = sequences * call.cache.heads() * shape.head_tiles *
                             core::divide_up(call.batch.tokens, shape.tokens);
  const std::size_t rows = to_size(shape.heads * std::min(shape.tokens, call.batch.tokens));
  // A later call may have a longer window.
  const std::int64_t places =
      call.indices ? most_places(call, 0) : call.cache.capacity() + 2 * call.blocks.size;
  const std::int64_t splits = Splits::most(call, places);
  const double scratch_bytes =
      splits > 1 ? bytes_of_parts(call, sequences * call.batch.tokens, splits) : 0;
  core::Explanation explanation{
      .scratch_bytes = static_cast<std::uint64_t>(std::min(scratch_bytes, most_scratch_bytes))};
  if (tiles == 0) return explanation;
  explanation.steps = {
      family_for(rows, call.tuning) == Family::few_rows
          ? pass_of("decode_tiled", "few rows, which read the cache directly", tiles)
          : pass_of("prefill_tiled", "many rows, over keys widened to f32", tiles)};
  explanation.steps.front().figures = {{"tile_rows", rows}, {"tile_keys", tile_keys}};
  return explanation;
}

std::unique_ptr<Step> make_step(const core::Attend& call, const Resources& resources) {
  check_tuning(call.tuning);
  return std::make_unique<AttendStep>(call, resources);
}

}  // namespace foveal::cpu
