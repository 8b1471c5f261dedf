#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numbers>
#include <random>
#include <vector>

namespace foveal::check {

// The standard distributions differ between libraries, and a seed has to mean one case everywhere.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  // Both ends are included.
  std::int64_t between(std::int64_t lowest, std::int64_t highest) {
    return lowest +
           static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(highest - lowest + 1));
  }
  bool one_in(std::int64_t count) { return between(1, count) == 1; }
  template <class Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }
  // A quant times a scale has about unit variance.
  double int8_quant() { return std::clamp(std::round(48 * normal()), -128.0, 127.0); }
  double int8_scale() { return (0.5 + uniform()) / 50; }
  std::vector<std::int64_t> permutation(std::int64_t count) {
    std::vector<std::int64_t> numbers;
    for (std::int64_t number = 0; number < count; ++number) {
      numbers.push_back(number);
      std::swap(numbers.back(), numbers[static_cast<std::size_t>(between(0, number))]);
    }
    return numbers;
  }

 private:
  double uniform() { return static_cast<double>(engine_() >> 11U) * 0x1p-53; }

  std::mt19937_64 engine_;
};

}  // namespace foveal::check
