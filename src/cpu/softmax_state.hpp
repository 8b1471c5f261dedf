// Results over disjoint sets of keys, and how they are joined.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "cpu/simd.hpp"

namespace foveal::cpu {

// `value`, or NaN if `input` is not finite.
inline float nan_unless_finite(float input, float value) { return input * 0 + value; }

struct Statistics {
  float maximum = std::numeric_limits<float>::lowest();
  float sum = 0;  // Of exp(score - maximum). It is zero only without keys.

  struct Factors {
    float own, other;
  };
  // Adds the keys of `other`, and returns the factors for the two sums of weighted values.
  Factors absorb(const Statistics& other) {
    const float largest = std::max(maximum, other.maximum);
    const Factors factors{std::exp(maximum - largest), std::exp(other.maximum - largest)};
    *this = {largest, sum * factors.own + other.sum * factors.other};
    return factors;
  }
  [[nodiscard]] float normalizer() const { return sum == 0 ? 0 : 1 / sum; }
  [[nodiscard]] float log_sum_exp() const {
    return sum == 0 ? -std::numeric_limits<float>::infinity() : maximum + std::log(sum);
  }
};

struct PartialRow {
  Statistics statistics;
  std::span<float> weighted_values;  // Undefined without keys.

  void absorb(const Simd& simd, const Statistics& other, const float* other_values) {
    if (other.sum == 0) return;
    if (statistics.sum == 0) {
      statistics = other;
      std::copy_n(other_values, padded(weighted_values.size()), weighted_values.data());
      return;
    }
    const auto [own, others] = statistics.absorb(other);
    simd.blend(weighted_values, own, other_values, others);
  }
};

}  // namespace foveal::cpu
