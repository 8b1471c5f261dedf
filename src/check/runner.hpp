#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "check/trial.hpp"

namespace foveal::check {

struct Outcome {
  enum Verdict : std::uint8_t { passed, failed, skipped };
  Verdict verdict = passed;
  std::string reason;
  double error = 0;  // As a share of the tolerance.
  bool has_attended = false;
};

// The fixed cases, then `random_count` random ones with seeds from `first_seed` on.
std::vector<Case> all_cases(std::uint64_t random_count, std::uint64_t first_seed);

// A case is skipped only where the kernel is forced and cannot run, or the device is too small.
Outcome run_case(const Case& to_run, const Device& device, Arena& arena, foveal_kernel kernel,
                 const Witness& witness = {});

}  // namespace foveal::check
