#include "cpu/key_iterator.hpp"

#include <algorithm>
#include <numeric>

#include "cpu/rows.hpp"

namespace foveal::cpu {
namespace {

using core::divide_up;

// Reducing a split costs a row about as much as one key, and starting one far more.
constexpr std::int64_t least_places_for_few_rows = 256;
constexpr std::int64_t least_places_for_many_rows = 2048;
constexpr std::int64_t most_unforced_splits = 64;

std::int64_t most_seen_keys(const core::Attend& call, std::int64_t kv_length) {
  return call.window.most_keys(kv_length, to_signed(most_tile_rows));
}

KeyRange seen_by_any_row(const core::Attend& call, const RowTile& tile) {
  KeyRange seen;
  for (std::int64_t token = 0; token < tile.tokens; ++token)
    seen = seen.hull(tile.visible_keys(call, token));
  return seen;
}

void add_range(KeyList& list, KeyRange keys) {
  const std::size_t count = to_size(std::max<std::int64_t>(keys.size(), 0));
  std::iota(list.keys.begin() + list.count, list.keys.begin() + list.count + count,
            static_cast<std::int32_t>(keys.begin));
  list.count += count;
}

}  // namespace

std::size_t most_seen_columns(const core::Attend& call) {
  return call.blocks ? to_size(most_seen_keys(call, call.kv_length) / call.blocks.size + 2) : 0;
}

std::int64_t most_places(const core::Attend& call, std::int64_t kv_length) {
  if (call.indices) return call.indices.shape[core::channel_axis];
  return most_seen_keys(call, kv_length) + 2 * call.blocks.size;
}

Splits::Splits(const core::Attend& call, std::size_t rows, std::int64_t places) {
  const std::int64_t least =
      rows <= most_direct_rows ? least_places_for_few_rows : least_places_for_many_rows;
  const std::int64_t wanted =
      call.tuning.key_splits != 0
          ? call.tuning.key_splits
          : std::clamp<std::int64_t>(places / least, 1, most_unforced_splits);
  places_each =
      core::round_up(divide_up(std::max<std::int64_t>(places, 1), wanted), to_signed(tile_keys));
  count = divide_up(places, places_each);
}

std::int64_t Splits::most(const core::Attend& call, std::int64_t places) {
  if (call.tuning.key_splits != 0) return call.tuning.key_splits;
  return std::clamp<std::int64_t>(places / least_places_for_few_rows, 1, most_unforced_splits);
}

KeyIterator::KeyIterator(const core::Attend& call, const RowTile& tile, Executor& executor,
                         std::span<std::int32_t> columns)
    : call_(call), executor_(executor), seen_(seen_by_any_row(call, tile)), places_(seen_.size()) {
  if (call.blocks) {
    find_columns(tile, columns);
    places_ = std::ssize(columns_) * call.blocks.size;
  } else if (call.indices) {
    core::Axes list = tile.index_of(0, 0);
    list[core::head_axis] = tile.kv_head;
    indices_ = call.indices.host_address(list);
    index_step_bytes_ = call.indices.stride_bytes(core::channel_axis);
    // Padding at the end must not move the splits.
    places_ = call.indices.shape[core::channel_axis];
    while (places_ > 0 && index_at(places_ - 1) == -1) --places_;
  }
}

// In order, and each once.
void KeyIterator::find_columns(const RowTile& tile, std::span<std::int32_t> room) {
  const core::Blocks& blocks = call_.blocks;
  if (tile.position_of(0) < 0) return;
  const std::int64_t layout = tile.first_head % blocks.layouts();
  const std::int64_t row = tile.position_of(0) / blocks.size;
  // Two offsets may look sound by themselves, so their neighbours count too.
  std::array<std::int64_t, 4> offsets{};
  for (std::size_t at = 0; at < offsets.size(); ++at) {
    offsets[at] = number_at(
        blocks.row_offsets,
        {0, layout, 0, std::clamp<std::int64_t>(row - 1 + to_signed(at), 0, blocks.rows())});
  }
  const bool is_sound = row < blocks.rows() && offsets.front() >= 0 &&
                        std::ranges::is_sorted(offsets) && offsets.back() <= blocks.most_listed();
  if (!executor_.holds(is_sound, FOVEAL_FAULT_BLOCK_ROW)) return;

  const KeyRange seen{seen_.begin / blocks.size, divide_up(seen_.end, blocks.size)};
  const KeyRange valid{0, blocks.column_count(call_.kv_length)};
  const std::span is_listed = room.first(to_size(seen.size()));
  std::ranges::fill(is_listed, 0);
  for (std::int64_t at = offsets[1]; at < offsets[2]; ++at) {
    const std::int64_t column = number_at(blocks.columns, {0, layout, 0, at});
    if (executor_.holds(valid.contains(column), FOVEAL_FAULT_BLOCK_COLUMN) && seen.contains(column))
      is_listed[to_size(column - seen.begin)] = 1;
  }
  std::size_t count = 0;
  for (std::int64_t column = seen.begin; column < seen.end; ++column) {
    if (is_listed[to_size(column - seen.begin)] != 0)
      room[count++] = static_cast<std::int32_t>(column);
  }
  columns_ = room.first(count);
}

std::int32_t KeyIterator::index_at(std::int64_t place) const {
  return read_at<std::int32_t>(indices_ + place * index_step_bytes_);
}

void KeyIterator::list(KeyRange& places, KeyList& list) const {
  list.count = 0;
  while (list.count < tile_keys && places.begin < places.end) {
    std::int64_t taken = std::min(to_signed(tile_keys - list.count), places.size());
    if (indices_ != nullptr) {
      for (std::int64_t place = places.begin; place < places.begin + taken; ++place) {
        const std::int32_t key = index_at(place);
        if (executor_.holds(key >= -1, FOVEAL_FAULT_INDEX) && seen_.contains(key))
          list.keys[list.count++] = key;
      }
    } else if (call_.blocks) {
      const std::int64_t size = call_.blocks.size;
      const std::int64_t first =
          columns_[to_size(places.begin / size)] * size + places.begin % size;
      taken = std::min(taken, size - places.begin % size);
      add_range(list, {std::max(first, seen_.begin), std::min(first + taken, seen_.end)});
    } else {
      add_range(list, {seen_.begin + places.begin, seen_.begin + places.begin + taken});
    }
    places.begin += taken;
  }
}

}  // namespace foveal::cpu
