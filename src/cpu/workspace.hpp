#pragma once

#include <array>
#include <cstddef>

#include "cpu/simd.hpp"

namespace foveal::cpu {

// A tile has up to this many rows, which share the widening and transposing of its keys.
inline constexpr std::size_t most_tile_rows = 192;
// Up to this many read K and V straight from the cache instead.
inline constexpr std::size_t most_direct_rows = 12;

// One vector more than a row needs, or all rows of a strip would meet in a few sets of the cache.
constexpr std::size_t pitch_for(std::size_t channels) { return padded(channels) + widest_vector; }

template <std::size_t Rows, std::size_t MostColumns>
struct alignas(64) MatrixMemory {
  std::array<float, Rows * pitch_for(MostColumns)> floats;

  // Narrower rows are packed, so the rest of the memory is never touched.
  Matrix with_columns(std::size_t columns) { return {floats.data(), pitch_for(columns)}; }
  Matrix unpadded() { return {floats.data(), MostColumns}; }
};

struct alignas(64) FloatRow : std::array<float, most_channels> {};

// One thread's memory, which is large enough for any call.
struct Workspace {
  std::size_t thread;
  MatrixMemory<most_tile_rows, most_channels> queries, sums, totals;
  MatrixMemory<most_tile_rows, tile_keys> scores;
  MatrixMemory<tile_keys, most_channels> staged;
  MatrixMemory<most_channels, tile_keys> transposed;
};

}  // namespace foveal::cpu
