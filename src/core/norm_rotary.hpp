// The RMS norm and the rotary embedding that several operations apply to their rows.
#pragma once

#include <foveal/foveal.h>

#include <array>
#include <cstdint>

#include "core/batch.hpp"

namespace foveal::core {

struct RmsNorm {
  Tensor weight;
  float eps = 0;
};

inline constexpr std::int64_t position_axes = 3;

// The tables' axes are [token, channel]. Positions have time, height and width as their channels,
// or one channel that stands for all three.
struct Rotary {
  Tensor cos, sin, positions;
  bool interleaved = false;
  std::int64_t height_pairs = 0, width_pairs = 0;
  bool interleaved_axes = false;
  std::int64_t first_position = 0;  // That of the tables' first row.

  using Position = std::array<std::int64_t, position_axes>;

  [[nodiscard]] std::int64_t table_length() const { return cos.shape[token_axis]; }
  [[nodiscard]] std::int64_t pairs() const { return cos.shape[channel_axis]; }
  [[nodiscard]] bool has_axes() const { return height_pairs + width_pairs != 0; }
  // The one whose position rotates a pair.
  [[nodiscard]] std::size_t axis_of(std::int64_t pair) const;
  // From `positions`, which the host has to see. Without them, `otherwise`.
  [[nodiscard]] Position position_at(Axes index, std::int64_t otherwise) const;
  void check_position(const Axes& index, std::int64_t sequence, std::int64_t token) const;
};

inline constexpr Form padded_axis_positions{
    3, {channel_axis, sequence_axis, token_axis}, "[3, batch, length]"};

RmsNorm read_norm(const char* name, const foveal_rms_norm& given, const Tensor& rows);
Argument read_rotary_table(const char* name, const foveal_tensor& given);
Rotary read_rotary(const foveal_rotary& given, const Tensor& rows, const Batch& batch);

}  // namespace foveal::core
