// What a WebGPU device says of itself, natively or in a browser.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <string>
#include <vector>

#include "plan/device/capabilities.hpp"

namespace foveal::wgsl {

// Multiplies rows x inner by inner x columns.
struct MatrixShape {
  foveal_dtype operands = FOVEAL_DTYPE_NONE;
  foveal_dtype sums = FOVEAL_DTYPE_NONE;
  std::uint32_t rows = 0, columns = 0, inner = 0;
};

// The limits are the device's own, not its adapter's. The defaults are WebGPU's.
struct DeviceFacts {
  std::string vendor;  // As in GPUAdapterInfo: "nvidia", "apple".
  bool is_software = false;
  plan::Driver driver = plan::Driver::unknown;
  std::uint32_t max_workgroup_threads = 256;  // In all, and along x.
  std::uint32_t max_shared_bytes = 16384;
  std::uint32_t max_grid_size = 65535;
  plan::BindingLimits bindings;
  // 0 without the feature. wgpu-native has it, but does not give the sizes.
  std::uint32_t min_subgroup_size = 0;
  std::uint32_t max_subgroup_size = 0;
  std::vector<MatrixShape> matrices;  // Only those whose features are enabled.
  double probe_rate = 0;  // Workgroups of probe_rate.wgsl a second. 0 if it was not timed.
};

// As DeviceFacts has it.
const char* name_of(plan::Vendor vendor);

plan::Capabilities capabilities_of(const DeviceFacts& facts);

}  // namespace foveal::wgsl
