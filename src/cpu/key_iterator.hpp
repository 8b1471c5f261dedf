// The keys that a tile of rows visits. The iterator runs over numbered places, each with a key or
// none: those of a range, of the listed blocks, or of an index list.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "cpu/row_tiles.hpp"

namespace foveal::cpu {

// They rise, unless they come from an index list. `locate` repeats the last up to the end.
struct KeyList {
  std::array<std::int32_t, tile_keys> keys;
  std::size_t count;
};

// The most block columns that a tile can see.
std::size_t most_seen_columns(const core::Attend& call);

// No tile of a sequence with so many keys has more places.
std::int64_t most_places(const core::Attend& call, std::int64_t kv_length);

// The places are cut into splits, which are reduced in order. That depends on their number
// alone, so it is all the same whether one thread takes them or many do.
struct Splits {
  std::int64_t count, places_each;

  Splits(const core::Attend& call, std::size_t rows, std::int64_t places);
  // For any number of rows, and up to so many places.
  static std::int64_t most(const core::Attend& call, std::int64_t places);
};

class KeyIterator {
 public:
  // `columns` is room for most_seen_columns.
  KeyIterator(const core::Attend& call, const RowTile& tile, Executor& executor,
              std::span<std::int32_t> columns);

  [[nodiscard]] std::int64_t places() const { return places_; }
  // Lists the next tile of keys, and takes their places off the front of `places`.
  void list(KeyRange& places, KeyList& list) const;

 private:
  void find_columns(const RowTile& tile, std::span<std::int32_t> room);
  [[nodiscard]] std::int32_t index_at(std::int64_t place) const;

  const core::Attend& call_;
  Executor& executor_;
  KeyRange seen_;  // By any row. What lies outside may be NaN, and is never read.
  std::int64_t places_ = 0;
  std::span<const std::int32_t> columns_;
  const std::byte* indices_ = nullptr;
  std::ptrdiff_t index_step_bytes_ = 0;
};

}  // namespace foveal::cpu
