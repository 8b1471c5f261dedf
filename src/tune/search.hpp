// Walks from a kernel's default to faster settings, and decides whether the best is worth keeping.
#pragma once

#include <span>
#include <string>

#include "tune/candidates.hpp"

namespace foveal::tune {

// A thorough look takes more shapes, and checks more of the result.
enum class Look : std::uint8_t { quick, thorough };

// Runs candidates on some shapes, which are the same for each.
class Track {
 public:
  virtual ~Track() = default;
  // These are about to be timed.
  virtual void compile(std::span<const Candidate> candidates) = 0;
  // For each shape: a short one, a long one, and then any that only must not get slower. Throws
  // FOVEAL_ERROR_INTERNAL or FOVEAL_ERROR_UNSUPPORTED if the driver refuses the kernel.
  virtual std::vector<double> microseconds(const Candidate& candidate, Look look) = 0;
  // Whether the results agree with the reference.
  virtual bool is_right(const Candidate& candidate, Look look) = 0;
};

struct Trial {
  enum Verdict : std::uint8_t { right, wrong, refused };

  plan::Setting setting;
  Verdict verdict = right;
  std::vector<double> microseconds;  // Empty if it was refused,
  std::string reason;                // and then this says why.
};

struct Finding {
  std::vector<Trial> trials;  // The default comes first.
  std::optional<plan::Setting> kept;
  std::vector<double> speed_ups;  // Of what is kept, for each shape.
};

// Each step measures the neighbours of the best so far.
Finding search(const plan::TunedKey& key, const plan::Capabilities& capabilities, Track& track,
               int most_steps);

}  // namespace foveal::tune
