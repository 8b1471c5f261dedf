// Times and checks the tuner's candidates on a device, as `bench` does.
#pragma once

#include <deque>

#include "tune/search.hpp"
#include "workloads/bench_data.hpp"
#include "workloads/timer.hpp"

namespace foveal::cli {

class DeviceTrack final : public tune::Track {
 public:
  DeviceTrack(Device device, const plan::Capabilities& capabilities, const plan::TunedKey& key,
              bool is_small);

  void compile(std::span<const tune::Candidate> candidates) override;
  std::vector<double> microseconds(const tune::Candidate& candidate, tune::Look look) override;
  bool is_right(const tune::Candidate& candidate, tune::Look look) override;

 private:
  [[nodiscard]] std::size_t shape_count(tune::Look look) const;
  // It points into the candidate.
  [[nodiscard]] Attend call_on(std::size_t shape, std::size_t copy,
                               const tune::Candidate& candidate) const;

  Device device_;
  Method method_;
  foveal_kernel prefill_kernel_;
  std::vector<core::Attend> signatures_;
  std::deque<BenchData> shapes_;
};

}  // namespace foveal::cli
