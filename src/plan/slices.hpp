// Cutting long work into pieces that a driver's watchdog lets finish.
#pragma once

#include <memory>
#include <vector>

#include "plan/plan.hpp"

namespace foveal::plan {

// Like add_dispatches, with each dispatch short enough for a slice, or else one that just fills
// the device, since fewer workgroups would take as long.
void add_sliced_dispatches(Pass whole, const Kernel& kernel, double workgroup_flops,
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

template <class Binding>
struct SliceOf {
  const Binding* binding;
  std::uint32_t index;
};

// The slices of a back end's own bindings, in groups that can each be one submission.
template <class Binding>
std::vector<std::vector<SliceOf<Binding>>> submissions_of(core::Bindings bindings,
                                                          double slice_seconds) {
  std::vector<std::vector<SliceOf<Binding>>> groups;
  SliceCutter cutter(slice_seconds);
  for (const auto& any : bindings) {
    const auto* binding = &dynamic_cast<const Binding&>(*any);
    for (std::uint32_t index = 0; index < binding->slice_count(); ++index) {
      if (cutter.cuts_before(binding->slice_seconds(index))) groups.emplace_back();
      groups.back().push_back({binding, index});
    }
  }
  return groups;
}

}  // namespace foveal::plan
