// Times a call by the method of docs/reference/benchmarks.md.
#pragma once

#include <algorithm>
#include <vector>

#include "output.hpp"

namespace foveal::cli {

struct Method {
  double warm_up_seconds;
  double recording_seconds;  // Long enough for the cost of a submission to vanish.
  int samples;
  std::uint64_t decode_rotation_bytes;  // Far more than any L2 cache.

  // For a call that reads its cache from memory each time.
  [[nodiscard]] std::uint64_t rotation_bytes(std::int64_t q_length) const {
    constexpr std::int64_t most_decode_queries = 64;
    return q_length <= most_decode_queries ? decode_rotation_bytes : 0;
  }
};

inline constexpr Method full_method{0.7, 0.01, 11, 400'000'000};
inline constexpr Method cpu_method{0.1, 0.01, 3, 400'000'000};
inline constexpr Method small_method{0, 0, 3, 0};

inline const Method& method_for(const Device& device, bool is_small) {
  if (is_small) return small_method;
  return is_cpu(device.info()) ? cpu_method : full_method;
}

inline double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

// A recording of many calls, one after another. They take `copies` sets of tensors in turn.
class Timer {
 public:
  template <class CallOn>
  Timer(const Device& device, std::size_t copies, CallOn call_on, const Method& method)
      : method_(method),
        recording_(device.create_recording()),
        kernels_(first_line(device.explain(call_on(0)))) {
    const Prepared prepared = device.prepare(call_on(0));
    scratch_bytes_ = prepared.scratch_bytes();
    const Buffer scratch = device.create_buffer(scratch_bytes_);
    const auto add_rounds = [&](double rounds) {
      for (int round = 0; round < static_cast<int>(rounds); ++round) {
        for (std::size_t copy = 0; copy < copies; ++copy, ++calls_)
          recording_.record(prepared.bind(call_on(copy), scratch));
      }
    };
    add_rounds(1);
    recording_.run();  // The first run pays for the driver's own set-up.
    constexpr double most_rounds = 500;
    add_rounds(std::min(method.recording_seconds / recording_.run(), most_rounds));
  }

  [[nodiscard]] const std::string& kernels() const { return kernels_; }
  [[nodiscard]] std::uint64_t scratch_bytes() const { return scratch_bytes_; }

  double median_microseconds() {
    for (double busy = 0; busy < method_.warm_up_seconds;) busy += std::max(recording_.run(), 1e-4);
    std::vector<double> samples(static_cast<std::size_t>(method_.samples));
    std::ranges::generate(samples, [&] { return recording_.run(); });
    return 1e6 * median(samples) / calls_;
  }

 private:
  Method method_;
  Recording recording_;
  std::string kernels_;
  std::uint64_t scratch_bytes_ = 0;
  int calls_ = 0;
};

}  // namespace foveal::cli
