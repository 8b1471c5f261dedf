// Shares `attend` out among the threads. A task is a tile of rows. When the tiles are too few or
// too unequal for that, a task is one segment of a tile's walk, and a second pass joins the parts.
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

double bytes_of_parts(const core::Attend& call, std::int64_t queries, std::int64_t segments) {
  return static_cast<double>(queries * call.q_heads()) * static_cast<double>(segments) *
         static_cast<double>(part_floats(call) * sizeof(float));
}

class AttendStep final : public Step {
 public:
  AttendStep(const core::Attend& call, const Resources& resources)
      : call_(call),
        tiles_(call),
        scratch_(resources.scratch),
        columns_(resources.threads * most_seen_columns(call)) {}

  void run(Crew& crew) override {
    tiles_.read_lengths(crew);
    const Load load = weigh();
    if (call_.max_visible_keys != 0) {
      crew.for_each(tiles_.count(), load.places, [&](std::int64_t task, Workspace& /*own*/) {
        check_promise(crew, tiles_.at(task));
      });
    }
    segments_ = Segments::most(call_, load.longest_walk);
    if (is_worth_splitting(load, crew.threads())) {
      // The heads of a segment are neighbours, as their keys are in a token-major cache.
      crew.for_each(tiles_.count() * segments_, load.cost, [&](std::int64_t task, Workspace& own) {
        run_segment(crew, own, tiles_.at(task % tiles_.count()), task / tiles_.count());
      });
      crew.for_each(
          tiles_.count(), element_cost * bytes_of_parts(call_, tiles_.queries(), segments_) / 4,
          [&](std::int64_t task, Workspace& own) { join_parts(crew, own, tiles_.at(task)); });
    } else {
      crew.for_each(tiles_.count(), load.cost, [&](std::int64_t task, Workspace& own) {
        run_tile(crew, own, tiles_.at(task));
      });
    }
    if (!call_.batch.is_packed()) pad(crew);
  }

 private:
  struct Load {
    std::int64_t longest_walk = 0;
    double places = 0;  // Of all tiles.
    double cost = 0;
  };
  using Totals = std::array<PartialRow, most_tile_rows>;

  [[nodiscard]] Load weigh() const {
    const TileShape shape(call_);
    const auto channels = static_cast<double>(call_.head_dim() + call_.value_dim());
    Load load;
    for (const Entry& entry : tiles_.entries()) {
      if (entry.queries.count == 0) continue;
      const std::int64_t walk = most_places(call_, entry.kv_length);
      const auto tiles =
          static_cast<double>(entry.token_tiles * shape.head_tiles * call_.cache.heads());
      const auto rows = static_cast<double>(entry.queries.count * call_.q_heads());
      load.longest_walk = std::max(load.longest_walk, walk);
      load.places += tiles * static_cast<double>(walk);
      load.cost +=
          channels * (static_cast<double>(walk) * (rows + 4 * tiles) + element_cost * rows);
    }
    return load;
  }

  [[nodiscard]] bool is_worth_splitting(const Load& load, std::size_t threads) const {
    constexpr std::size_t tasks_per_thread = 16;
    const double even_share = load.places / static_cast<double>(tasks_per_thread * threads);
    return segments_ > 1 && static_cast<double>(load.longest_walk) > even_share &&
           bytes_of_parts(call_, tiles_.queries(), segments_) <=
               static_cast<double>(scratch_.size_bytes());
  }

  // Each of the mask's own heads is counted once.
  void check_promise(Crew& crew, const RowTile& tile) const {
    const std::int64_t heads = call_.mask.values.strides[core::head_axis] != 0
                                   ? call_.mask.values.shape[core::head_axis]
                                   : 1;
    MaskReader reader(crew.simd(), call_.mask);
    tile.for_each_row([&](std::size_t /*row*/, std::int64_t token, const core::Axes& index) {
      if (index[core::head_axis] >= heads) return;
      std::int64_t shown = 0;
      for (KeyRange keys = tile.visible_keys(call_, token); keys.size() > 0;
           keys.begin += to_signed(tile_keys)) {
        reader.load(index, {keys.begin, std::min(keys.begin + to_signed(tile_keys), keys.end)});
        shown += std::popcount(reader.bits().shown);
      }
      crew.holds(shown <= call_.max_visible_keys, FOVEAL_FAULT_VISIBLE_KEYS);
    });
  }

  [[nodiscard]] Walk walk_of(Crew& crew, const Workspace& own, const RowTile& tile) {
    const std::size_t room = most_seen_columns(call_);
    return {call_, tile, crew, std::span(columns_).subspan(own.thread * room, room)};
  }

  static KeyRange places_of(const Walk& walk, const Segments& segments, std::int64_t segment) {
    const std::int64_t begin = segment * segments.places_each;
    return {begin, std::min(begin + segments.places_each, walk.places())};
  }

  [[nodiscard]] PartialRow empty_total(Workspace& own, std::size_t row) const {
    const std::size_t channels = to_size(call_.value_dim());
    return {{}, {own.totals.with_columns(channels)[row], channels}};
  }

  void run_tile(Crew& crew, Workspace& own, const RowTile& tile) {
    if (tile.rows() == 0) return;
    const Walk walk = walk_of(crew, own, tile);
    const Segments segments(call_, tile.rows(), walk.places());
    OnlineSoftmax softmax(call_, tile, crew, own);
    Totals totals;
    for (std::size_t row = 0; row < tile.rows(); ++row) totals[row] = empty_total(own, row);
    for (std::int64_t segment = 0; segment < segments.count; ++segment) {
      softmax.run(walk, places_of(walk, segments, segment));
      for (std::size_t row = 0; row < tile.rows(); ++row)
        totals[row].absorb(crew.simd(), softmax.statistics(row), softmax.weighted_values(row));
    }
    tile.for_each_row([&](std::size_t row, std::int64_t token, const core::Axes& index) {
      finish_row(crew.simd(), call_, *tile.entry, tile.position_of(token), index, totals[row]);
    });
  }

  [[nodiscard]] std::span<float> part_of(const Entry& entry, const core::Axes& index,
                                         std::int64_t segment) const {
    const std::int64_t query = entry.queries_before + index[core::token_axis] - entry.queries.first;
    const std::int64_t row = query * call_.q_heads() + index[core::head_axis];
    return scratch_.subspan(to_size(row * segments_ + segment) * part_floats(call_),
                            part_floats(call_));
  }

  void run_segment(Crew& crew, Workspace& own, const RowTile& tile, std::int64_t segment) {
    if (tile.rows() == 0) return;
    const Walk walk = walk_of(crew, own, tile);
    const Segments segments(call_, tile.rows(), walk.places());
    std::optional<OnlineSoftmax> softmax;
    if (segment < segments.count)
      softmax.emplace(call_, tile, crew, own).run(walk, places_of(walk, segments, segment));
    tile.for_each_row([&](std::size_t row, std::int64_t /*token*/, const core::Axes& index) {
      const std::span<float> part = part_of(*tile.entry, index, segment);
      const Statistics statistics = softmax ? softmax->statistics(row) : Statistics{};
      if (softmax) std::copy_n(softmax->weighted_values(row), part.size(), part.begin());
      part[part.size() - 2] = statistics.maximum;
      part.back() = statistics.sum;
    });
  }

  void join_parts(Crew& crew, Workspace& own, const RowTile& tile) const {
    tile.for_each_row([&](std::size_t /*row*/, std::int64_t token, const core::Axes& index) {
      PartialRow total = empty_total(own, 0);
      for (std::int64_t segment = 0; segment < segments_; ++segment) {
        const std::span<float> part = part_of(*tile.entry, index, segment);
        total.absorb(crew.simd(), {part[part.size() - 2], part.back()}, part.data());
      }
      finish_row(crew.simd(), call_, *tile.entry, tile.position_of(token), index, total);
    });
  }

  void pad(Crew& crew) const {
    const std::int64_t heads = call_.q_heads();
    const std::int64_t rows = (call_.batch.size * call_.batch.tokens - tiles_.queries()) * heads;
    if (rows == 0) return;
    crew.for_each(
        call_.batch.size * heads, element_cost * static_cast<double>(rows * call_.value_dim()),
        [&](std::int64_t task, Workspace& /*own*/) {
          store_padding(crew.simd(), call_, tiles_.entries()[to_size(task / heads)], task % heads);
        });
  }

  const core::Attend& call_;
  RowTiles tiles_;
  std::span<float> scratch_;
  std::vector<std::int32_t> columns_;
  std::int64_t segments_ = 1;  // That each row has room for.
};

}  // namespace

core::Explanation explain(const core::Attend& call) {
  check_tuning(call.tuning);
  const TileShape shape(call);
  const std::int64_t entries = call.q.shape[core::entry_axis];
  const std::int64_t tiles = entries * call.cache.heads() * shape.head_tiles *
                             core::divide_up(call.batch.tokens, shape.tokens);
  const std::size_t rows = to_size(shape.heads * std::min(shape.tokens, call.batch.tokens));
  // A later call may have a longer window.
  const std::int64_t places =
      call.indices ? most_places(call, 0) : call.cache.capacity() + 2 * call.blocks.size;
  const std::int64_t segments = Segments::most(call, places);
  const double scratch_bytes =
      segments > 1 ? bytes_of_parts(call, entries * call.batch.tokens, segments) : 0;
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
