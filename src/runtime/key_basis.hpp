// How a KVCache keeps outliers out of its quantised keys.
//
// Real keys have channels with a large bias or spread, which would set the scale for all the
// others. So a key is stored less a centre, and then rotated to spread what is left. Queries get
// the same rotation, and the centre shifts all of a query's scores alike.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/append.hpp"
#include "core/find_centers.hpp"

namespace foveal::runtime {

class KeyBasis {
 public:
  KeyBasis() = default;
  KeyBasis(const core::CacheFormat& format, std::int64_t batch, std::int64_t heads,
           std::int64_t channels);

  explicit operator bool() const { return !samples.empty(); }
  // It views the centres.
  [[nodiscard]] core::BasisChange change();
  [[nodiscard]] std::int64_t key_floats() const { return heads_ * channels_; }
  [[nodiscard]] std::int64_t sample_count(std::size_t sequence) const {
    return std::ssize(samples[sequence]) / key_floats();
  }
  // Whether more keys would still move the centre.
  [[nodiscard]] bool is_sampling(std::size_t sequence, std::int64_t length) const {
    return *this && length < core::center_samples && sample_count(sequence) == length;
  }

  // These two move the centre. `keys` is f32 in host memory, with one sequence.
  void add_samples(std::size_t sequence, const core::Tensor& keys);
  void keep_samples(std::size_t sequence, std::int64_t count);
  [[nodiscard]] KeyBasis picked(std::span<const std::int32_t> entries) const;
  // Turns a stored row back into the key that was given.
  void restore(std::span<double> row, std::size_t sequence, std::int64_t head) const;

  std::int64_t rotated_channels = 0;
  std::vector<float> centers;               // [sequence][head][channel]
  std::vector<std::vector<float>> samples;  // [sequence][key][head][channel]

 private:
  void find_center(std::size_t sequence);

  std::int64_t heads_ = 0, channels_ = 0;
};

}  // namespace foveal::runtime
