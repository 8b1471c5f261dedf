// All that the planner knows of a device.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/lane_layout.hpp"

namespace foveal::plan {

enum class Vendor : std::uint8_t { other, nvidia, amd, intel, apple, arm, qualcomm, software };

// Multiplies rows x columns by columns x columns, with f32 sums.
struct MatrixUnit {
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  std::optional<LaneLayouts> lanes;

  // The kernels give each lane eight elements.
  [[nodiscard]] std::uint32_t subgroup_size() const { return rows * columns / 8; }
};

// The defaults are the least that Vulkan promises.
struct Capabilities {
  Vendor vendor = Vendor::other;
  std::uint32_t core_count = 1;
  std::uint32_t max_workgroup_threads = 128;
  std::uint32_t max_shared_bytes = 16384;
  std::uint32_t max_grid_size = 65535;  // On each axis.
  std::optional<MatrixUnit> f16_matrices;
  std::optional<MatrixUnit> bf16_matrices;
  double slice_seconds = 0.1;  // Windows resets a GPU after 2 s, and the estimates are rough.
};

Capabilities lowered(Capabilities capabilities, const foveal_device_options& options);

// Typical devices, to plan for without having one.
std::vector<std::string> profile_names();
Capabilities profile_named(std::string_view name);

}  // namespace foveal::plan
