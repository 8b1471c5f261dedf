// Cutting long work into pieces that a driver's watchdog lets finish.
#pragma once

#include <vector>

#include "plan/plan.hpp"

namespace foveal::plan {

// Like add_dispatches, with each dispatch short enough for a slice, or else one that just fills
// the device, since fewer workgroups would take as long.
void add_sliced_dispatches(const Pass& whole, const Kernel& kernel, double workgroup_flops,
                           const Capabilities& capabilities, std::vector<Pass>& passes);

// Groups a run of pieces, greedily.
class SliceCutter {
 public:
  explicit SliceCutter(double slice_seconds) : slice_seconds_(slice_seconds) {}

  // Whether the next piece starts a slice. The first one does.
  bool cuts_before(double seconds) {
    const bool cuts = !has_started_ || (seconds > 0 && seconds_ + seconds > slice_seconds_);
    seconds_ = cuts ? seconds : seconds_ + seconds;
    has_started_ = true;
    return cuts;
  }

 private:
  double slice_seconds_;
  double seconds_ = 0;
  bool has_started_ = false;
};

}  // namespace foveal::plan
