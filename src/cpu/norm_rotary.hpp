// The RMS norm and the rotary embedding, with their tensors widened once for many rows.
#pragma once

#include <algorithm>
#include <span>

#include "core/norm_rotary.hpp"
#include "cpu/rows.hpp"

namespace foveal::cpu {

class Norm {
 public:
  Norm(const Simd& simd, const core::RmsNorm& norm) : simd_(simd), norm_(norm) {
    if (norm.weight) load_row(simd, norm.weight, {}, weights_.data());
  }

  void apply(std::span<float> row) const {
    if (norm_.weight) simd_.normalize(row, weights_.data(), norm_.eps);
  }

 private:
  const Simd& simd_;
  const core::RmsNorm& norm_;
  FloatRow weights_;
};

// True without tables, too.
inline bool has_position(const core::Rotary& rotary, std::int64_t position) {
  return !rotary.cos || (position >= rotary.first_position &&
                         position < rotary.first_position + rotary.table_length());
}

inline bool has_position(const core::Rotary& rotary, const core::Rotary::Position& position) {
  return std::ranges::all_of(position,
                             [&](std::int64_t along) { return has_position(rotary, along); });
}

// The rotary at one position.
class Rotation {
 public:
  Rotation(const Simd& simd, const core::Rotary& rotary, const core::Rotary::Position& position)
      : simd_(simd), rotary_(rotary) {
    if (!rotary.cos) return;
    const auto row = [&](std::size_t axis, std::int64_t pair) {
      return core::Axes{0, 0, position.at(axis) - rotary.first_position, pair};
    };
    load_row(simd, rotary.cos, row(0, 0), cosines_.data());
    load_row(simd, rotary.sin, row(0, 0), sines_.data());
    for (std::int64_t pair = 0; rotary.has_axes() && pair < rotary.pairs(); ++pair) {
      cosines_[to_size(pair)] = float_at(rotary.cos, row(rotary.axis_of(pair), pair));
      sines_[to_size(pair)] = float_at(rotary.sin, row(rotary.axis_of(pair), pair));
    }
  }

  void apply(std::span<float> row) const {
    if (!rotary_.cos) return;
    simd_.rotate(row.data(), std::span(cosines_).first(to_size(rotary_.pairs())), sines_.data(),
                 rotary_.interleaved);
  }

 private:
  const Simd& simd_;
  const core::Rotary& rotary_;
  FloatRow cosines_, sines_;
};

}  // namespace foveal::cpu
