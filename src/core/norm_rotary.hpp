// The RMS norm and the rotary embedding that several operations apply to their rows.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>

#include "core/batch.hpp"

namespace foveal::core {

struct RmsNorm {
  Tensor weight;
  float eps = 0;
};

// The tables' axes are [token, channel].
struct Rotary {
  Tensor cos, sin, positions;
  bool interleaved = false;
  std::int64_t first_position = 0;  // That of the tables' first row.

  [[nodiscard]] std::int64_t table_length() const { return cos.shape[token_axis]; }
  [[nodiscard]] std::int64_t pairs() const { return cos.shape[channel_axis]; }
};

RmsNorm read_norm(const char* name, const foveal_rms_norm& given, const Tensor& rows);
Argument read_rotary_table(const char* name, const foveal_tensor& given);
Rotary read_rotary(const foveal_rotary& given, const Tensor& rows, const Batch& batch);

}  // namespace foveal::core
