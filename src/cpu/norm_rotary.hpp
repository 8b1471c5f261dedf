// The RMS norm and the rotary embedding, with their tensors widened once for many rows.
#pragma once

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

// The rotary at one position.
class Turn {
 public:
  Turn(const Simd& simd, const core::Rotary& rotary, std::int64_t position)
      : simd_(simd), rotary_(rotary) {
    if (!rotary.cos) return;
    const core::Axes row{0, 0, position - rotary.first_position, 0};
    load_row(simd, rotary.cos, row, cosines_.data());
    load_row(simd, rotary.sin, row, sines_.data());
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
