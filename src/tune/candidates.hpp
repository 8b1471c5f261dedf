// The settings that are worth measuring. They follow from a device's defaults, whatever those are.
#pragma once

#include <optional>
#include <vector>

#include "plan/kernels/tuned_rows.hpp"

namespace foveal::tune {

// A setting that fits as it is, with all its tunables spelled out.
struct Candidate {
  plan::Setting setting;
  plan::Kernel kernel;
};

// Gives each candidate once, and none that comes to the same kernel and splits as an earlier one.
class Candidates {
 public:
  Candidates(core::Attend call, const plan::Capabilities& capabilities);

  // With the table's tunables. Nothing if the kernel cannot run.
  std::optional<Candidate> default_of(foveal_kernel kernel);
  // The defaults of the other kernels of its family.
  std::vector<Candidate> rivals_of(const Candidate& candidate);
  // With one tunable halved or doubled.
  std::vector<Candidate> neighbours_of(const Candidate& candidate);

 private:
  std::optional<Candidate> if_new(foveal_kernel kernel, const plan::Tunables& tunables);

  core::Attend call_;
  plan::Capabilities capabilities_;
  std::vector<plan::Kernel> given_;
};

}  // namespace foveal::tune
