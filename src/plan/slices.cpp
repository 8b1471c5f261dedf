#include "plan/slices.hpp"

#include <algorithm>
#include <cmath>

#include "plan/pass_builder.hpp"

namespace foveal::plan {
namespace {

// Per second. An H100's cores do twice these; the others are guesses, meant to be low.
double core_flops(Vendor vendor, const Kernel& kernel) {
  const bool uses_matrices = kernel.pipeline.uses_matrices();
  switch (vendor) {
    case Vendor::nvidia: return uses_matrices ? 1e12 : 8e10;
    case Vendor::amd:
    case Vendor::intel:
    case Vendor::apple: return uses_matrices ? 1e11 : 3e10;
    case Vendor::other:  // It may have far fewer cores than it is taken to have.
    case Vendor::software: return 1e9;
    default: return 1e10;
  }
}

double device_flops(const Capabilities& capabilities, const Kernel& kernel) {
  if (capabilities.measured_flops == 0)
    return core_flops(capabilities.vendor, kernel) * capabilities.core_count;
  // Its share of that peak is a guess, meant to be low.
  return capabilities.measured_flops * (kernel.pipeline.uses_matrices() ? 1 : 0.25);
}

// The fewest workgroups that keep the device busy.
double least_workgroups(const Capabilities& capabilities, const Kernel& kernel) {
  const double wave = kernel.resident_workgroups;
  if (capabilities.measured_flops == 0) return wave;
  constexpr double core_peak_flops = 2e11;
  const double cores = std::ceil(capabilities.measured_flops / core_peak_flops);
  return wave * std::min(1.0, cores / capabilities.core_count);
}

}  // namespace

void add_sliced_dispatches(Pass whole, const Kernel& kernel, double workgroup_flops,
                           const Capabilities& capabilities, std::vector<Pass>& passes) {
  const double workgroup_seconds = workgroup_flops / device_flops(capabilities, kernel);
  const double wave = least_workgroups(capabilities, kernel);
  double room =
      wave * std::max(1.0, std::floor(capabilities.slice_seconds / (wave * workgroup_seconds)));
  Grid most{};
  for (std::size_t axis = 0; axis < most.size(); ++axis) {
    most[axis] =
        static_cast<std::uint32_t>(std::clamp<double>(room, 1, capabilities.max_grid_size));
    room /= std::min(most[axis], whole.grid[axis]);
  }
  const auto first = std::ssize(passes);
  add_dispatches(std::move(whole), most, passes);
  std::for_each(passes.begin() + first, passes.end(), [&](Pass& pass) {
    pass.seconds = workgroup_seconds * pass.grid[0] * pass.grid[1] * pass.grid[2];
  });
}

}  // namespace foveal::plan
