#include "runtime/key_basis.hpp"

#include <algorithm>

#include "core/hadamard.hpp"

namespace foveal::runtime {

KeyBasis::KeyBasis(const core::CacheFormat& format, std::int64_t batch, std::int64_t heads,
                   std::int64_t channels)
    : rotated_channels(core::BasisChange::rotation_for(format, channels)),
      centers(static_cast<std::size_t>(batch * heads * channels)),
      samples(static_cast<std::size_t>(batch)),
      heads_(heads),
      channels_(channels) {}

core::BasisChange KeyBasis::change() {
  if (!*this) return {};
  const core::Axes shape{std::ssize(samples), heads_, 1, channels_};
  return {.centers = {.name = "the centres",
                      .host = reinterpret_cast<std::byte*>(centers.data()),
                      .dtype = FOVEAL_DTYPE_F32,
                      .shape = shape,
                      .strides = core::dense_strides(shape)},
          .rotated_channels = rotated_channels};
}

void KeyBasis::find_center(std::size_t sequence) {
  const auto floats = static_cast<std::size_t>(key_floats());
  std::vector<float> values;
  for (std::size_t channel = 0; channel < floats; ++channel) {
    values.clear();
    for (std::size_t at = channel; at < samples[sequence].size(); at += floats)
      values.push_back(samples[sequence][at]);
    centers[sequence * floats + channel] = core::center_of(values);
  }
}

void KeyBasis::add_samples(std::size_t sequence, const core::Tensor& keys) {
  const std::int64_t count =
      std::min(keys.shape[core::token_axis], core::center_samples - sample_count(sequence));
  for (std::int64_t token = 0; token < count; ++token) {
    for (std::int64_t at = 0; at < key_floats(); ++at)
      samples[sequence].push_back(
          core::read_at<float>(keys.host_address({0, at / channels_, token, at % channels_})));
  }
  find_center(sequence);
}

void KeyBasis::keep_samples(std::size_t sequence, std::int64_t count) {
  samples[sequence].resize(static_cast<std::size_t>(count * key_floats()));
  find_center(sequence);
}

KeyBasis KeyBasis::picked(std::span<const std::int32_t> entries) const {
  KeyBasis result;
  if (!*this) return result;
  result.rotated_channels = rotated_channels;
  result.heads_ = heads_;
  result.channels_ = channels_;
  for (const std::int32_t sequence : entries) {
    const auto first = centers.begin() + sequence * key_floats();
    result.centers.insert(result.centers.end(), first, first + key_floats());
    result.samples.push_back(samples[static_cast<std::size_t>(sequence)]);
  }
  return result;
}

void KeyBasis::restore(std::span<double> row, std::size_t sequence, std::int64_t head) const {
  if (!*this) return;
  core::hadamard_rotate(row, static_cast<std::size_t>(rotated_channels));
  const auto center =
      centers.begin() + static_cast<std::int64_t>(sequence) * key_floats() + head * channels_;
  std::ranges::transform(row, std::span(center, row.size()), row.begin(), std::plus{});
}

}  // namespace foveal::runtime
