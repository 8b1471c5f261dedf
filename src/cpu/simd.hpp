// The vector loops of the CPU back end. They alone are compiled once for each instruction set, and
// each does a row or a whole tile, so the indirect call costs nothing. All arithmetic is f32.
#pragma once

#include <foveal/foveal.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/formats.hpp"
#include "core/limits.hpp"

namespace foveal::cpu {

inline constexpr std::size_t widest_vector = 16;
inline constexpr std::size_t tile_keys = 64;
inline constexpr std::size_t most_channels = core::max_head_dim;
inline constexpr std::size_t scale_group = FOVEAL_SCALE_GROUP;

// Rows of floats have room for whole vectors, so the loops need no tails.
constexpr std::size_t padded(std::size_t count) { return core::round_up(count, widest_vector); }

struct Matrix {
  float* data;
  std::size_t pitch;

  float* operator[](std::size_t row) const { return data + row * pitch; }
  [[nodiscard]] Matrix from_row(std::size_t row) const { return {(*this)[row], pitch}; }
};

// How a row lies in a tensor.
struct RowFormat {
  foveal_dtype dtype;
  std::size_t channels;
  std::ptrdiff_t step_bytes;
};

// A tile of rows of K or V, each wherever it is.
struct StoredRows {
  RowFormat format;
  std::size_t count;
  std::array<const std::byte*, tile_keys> addresses;  // The last is repeated up to padded(count).
  const StoredRows* upcoming;                         // To prefetch. It may be this tile itself.
  std::array<std::array<float, tile_keys>, most_channels / scale_group> scales;  // Of int8 quants.
  float head_scale;                                                              // Of fp8.
};

// sums[r] = keeps[r] * sums[r] + the sum over j of weights[r][j] * row j.
struct Combination {
  Matrix weights;
  const float* keeps;  // Null overwrites the sums.
  Matrix sums;
  std::size_t rows;
};

// The state of an online softmax, with an element for each row.
struct RunningSoftmax {
  float* maxima;  // They stay finite, so that no difference of infinities can arise.
  float* sums;    // Of exp(score - maximum).
  float* keeps;   // By how much the last tile shrank what came before it.
};

// What one row does to its scores.
struct ScoreTerms {
  std::int32_t first_key, end_key;  // It sees only these.
  float softcap;
  float offset;  // What the scores lack, under the softcap.
  float slope;
  std::int32_t nearest_key;
  const float* mask;   // For the tile's keys, or null.
  float hiding_value;  // A mask hides with this or less.
  bool adds_mask;
  float mask_factor;
};

// A bit for each key of a tile.
struct MaskBits {
  std::uint64_t shown = 0;
  std::uint64_t changed = 0;  // It is hidden, or its score is added to.
};

// Scores as integers of the same order, from `least` to `most` inclusive.
struct RankRange {
  std::uint32_t least, most;
};

struct Simd {
  const char* name;

  // The padding becomes zero. Narrowing rounds to nearest even, and f16 saturates.
  void (*widen)(const std::byte* source, RowFormat format, float* row);
  void (*narrow)(const float* row, RowFormat format, std::byte* destination);
  // Widens a tile of any format, with its scales.
  void (*stage)(const StoredRows& rows, Matrix staged);

  // These three need floats or int8, in adjacent channels that fill whole vectors.
  void (*transpose)(const StoredRows& rows, Matrix columns);
  void (*dot_rows)(Matrix queries, std::size_t rows, const StoredRows& keys, Matrix products);
  void (*combine_stored)(const Combination& combination, const StoredRows& rows);
  void (*combine_staged)(const Combination& combination, Matrix rows, std::size_t count,
                         std::size_t channels);

  void (*modify_scores)(float* scores, std::span<const std::int32_t> keys, const ScoreTerms& terms);
  // Of the terms, only those of the mask count. Bits past `count` may be anything.
  MaskBits (*classify_mask)(const ScoreTerms& terms, std::size_t count);
  // Turns scores into weights.
  void (*update_softmax)(Matrix scores, std::size_t rows, std::size_t keys, RunningSoftmax state);

  void (*scale)(std::span<float> row, float factor);
  // row = keep * row + weight * other
  void (*blend)(std::span<float> row, float keep, const float* other, float weight);
  // row += weight * max(other, 0)
  void (*add_rectified)(std::span<float> row, const float* other, float weight);
  // row *= sigmoid(gate)
  void (*apply_gate)(std::span<float> row, const float* gate);
  void (*normalize)(std::span<float> row, const float* weights, float eps);
  void (*rotate)(float* row, std::span<const float> cosines, const float* sines, bool interleaved);
  // The row becomes its int8 quants.
  void (*quantize)(std::span<float> row, float* scales);
  // Lists the scores whose ranks are in the range, and returns their number.
  std::size_t (*find_ranked)(std::span<const float> scores, RankRange range, std::uint32_t* ranks,
                             std::uint32_t* places);
};

// Those that this machine can run, best first.
std::vector<Simd> instruction_sets();

}  // namespace foveal::cpu
