// All that the planner knows of a device.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/interrupt.hpp"
#include "plan/device/lane_layout.hpp"

namespace foveal::plan {

enum class Vendor : std::uint8_t { other, nvidia, amd, intel, apple, arm, qualcomm, software };

Vendor vendor_with_id(std::uint32_t pci_id);

// The most that a chip of this name, such as "Apple M2 Max", is sold with.
std::uint32_t apple_core_count(std::string_view name);

// Whose kernels are planned for.
enum class Api : std::uint8_t { vulkan, webgpu };

// What lies under WebGPU. A browser does not say.
enum class Driver : std::uint8_t { unknown, vulkan, metal, direct3d };

// WebGPU's limits on the storage buffers of a dispatch, with its defaults. Vulkan needs none.
struct BindingLimits {
  std::uint32_t count = 8;
  std::int64_t most_bytes = std::int64_t{128} << 20U;
  std::int64_t alignment_bytes = 256;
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
  std::optional<MatrixUnit> f32_matrices;
  Api api = Api::vulkan;
  Driver driver = Driver::vulkan;
  std::optional<BindingLimits> bindings;
  std::uint32_t min_subgroup_size = 0;  // 0 without subgroups, or if it is unknown.
  std::uint32_t max_workgroup_subgroups = 1024;
  bool has_dot2 = false;      // An instruction adds two products of f16 to an f32.
  bool has_counters = false;  // The back end can give a pass some, in the device's own memory.
  double measured_flops = 0;  // Its peak in f32, where core_count is a guess that may be far off.
  double slice_seconds = core::default_slice_seconds;
};

Capabilities lowered(Capabilities capabilities, const foveal_device_options& options);

// Devices to plan for without having one.
std::vector<std::string> profile_names();
Capabilities profile_named(std::string_view name);

}  // namespace foveal::plan
