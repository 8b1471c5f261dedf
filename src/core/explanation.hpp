// What a back end would do for a call, and why.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace foveal::core {

struct Explanation {
  struct Step {
    std::string kernel;
    std::string reason;
    std::uint64_t dispatches = 0;
    std::uint64_t workgroups = 0;
    std::vector<std::pair<std::string, std::uint64_t>> figures;
  };
  std::vector<Step> steps;
  std::vector<std::string> passed_over;  // Faster kernels that cannot run, each with the reason.
  std::uint64_t scratch_bytes = 0;
};

std::string to_text(const Explanation& explanation);

}  // namespace foveal::core
