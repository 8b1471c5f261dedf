#include "plan/device/capabilities.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"

namespace foveal::plan {
namespace {

struct Profile {
  const char* name;
  Capabilities capabilities;
};

// As measured on an H100: lane 4r + c holds rows r and r + 8, and columns 2c, 2c + 1, 2c + 8, 2c
// + 9.
constexpr LaneLayout nvidia_rows{.bits = 0x65421730, .order = 0x76543210, .lane_rows = 2};
constexpr LaneLayout nvidia_columns{.bits = 0x21065374, .order = 0x73625140, .lane_rows = 4};
constexpr MatrixUnit nvidia_matrices{16, 16, LaneLayouts{nvidia_rows, nvidia_rows, nvidia_columns}};

// As Mesa's compilers lay them out, and as the transposed kernels see them.
constexpr MatrixUnit transposed(std::uint32_t rows, std::uint32_t columns, std::uint32_t sum_bits,
                                bool holds_whole_rows) {
  const LaneLayout sum{.bits = sum_bits, .order = 0x76543210, .lane_rows = 1};
  return {rows, columns, LaneLayouts{sum, sum, sum, holds_whole_rows}, 0, 16};
}
constexpr MatrixUnit rdna3_matrices = transposed(16, 16, 0x07654321, true);
constexpr MatrixUnit rdna4_matrices = transposed(16, 16, 0x37654210, false);
constexpr MatrixUnit xe2_matrices = transposed(16, 8, 0xf6543210, true);
constexpr MatrixUnit arc_a_matrices = transposed(8, 8, 0xff543210, true);

constexpr Capabilities on_webgpu(Capabilities capabilities, Driver driver,
                                 BindingLimits bindings = {}) {
  capabilities.api = Api::webgpu;
  capabilities.driver = driver;
  capabilities.bindings = bindings;
  return capabilities;
}

constexpr Capabilities with_counters(Capabilities capabilities) {
  capabilities.has_counters = true;
  return capabilities;
}

constexpr Capabilities with_subgroups(std::uint32_t min_size, Capabilities capabilities) {
  capabilities.min_subgroup_size = min_size;
  return capabilities;
}

constexpr Capabilities with_dot2(Capabilities capabilities) {
  capabilities.has_dot2 = true;
  return capabilities;
}

constexpr BindingLimits desktop_bindings{.count = 10, .most_bytes = (std::int64_t{1} << 31U) - 4};
constexpr MatrixUnit apple_matrices{.rows = 8, .columns = 8, .most_lanes = 32};
constexpr MatrixUnit nvidia_wgsl_matrices{.rows = 16, .columns = 16, .most_lanes = 32};

constexpr auto profiles = std::to_array<Profile>({
    {"nvidia", with_subgroups(32, with_counters({Vendor::nvidia, 132, 1024, 49152, 65535,
                                                 nvidia_matrices, nvidia_matrices}))},
    {"nvidia-turing", with_subgroups(32, {Vendor::nvidia, 68, 1024, 49152})},
    {"amd", with_subgroups(32, {Vendor::amd, 96, 1024, 65536, 65535, rdna3_matrices})},
    {"amd-rdna2", with_subgroups(32, with_dot2({Vendor::amd, 80, 1024, 65536}))},
    {"amd-strix", with_subgroups(32, {Vendor::amd, 16, 1024, 65536, 65535, rdna3_matrices})},
    {"amd-rdna4",
     with_subgroups(32, {Vendor::amd, 64, 1024, 65536, 65535, rdna4_matrices, rdna4_matrices})},
    {"intel",
     with_subgroups(16, {Vendor::intel, 20, 1024, 49152, 65535, xe2_matrices, xe2_matrices})},
    {"intel-arc-a",
     with_subgroups(8, {Vendor::intel, 32, 1024, 49152, 65535, arc_a_matrices, arc_a_matrices})},
    {"intel-tiger-lake", with_subgroups(8, {Vendor::intel, 6, 1024, 49152})},
    {"apple", with_subgroups(32, {Vendor::apple, 10, 1024, 32768})},
    {"adreno", with_subgroups(64, {Vendor::qualcomm, 6, 1024, 32768})},
    {"phone", {Vendor::arm, 4, 128, 16384, 65535}},
    {"webgpu-nvidia", on_webgpu({Vendor::nvidia, 128, 1024, 49152, 65535, nvidia_wgsl_matrices},
                                Driver::vulkan, desktop_bindings)},
    {"webgpu-windows",
     on_webgpu({Vendor::amd, 64, 1024, 32768}, Driver::direct3d, desktop_bindings)},
    {"webgpu-apple", on_webgpu({Vendor::apple, 16, 1024, 32768, 65535, {}, {}, apple_matrices},
                               Driver::metal, desktop_bindings)},
    {"webgpu-phone", on_webgpu({Vendor::arm, 4, 128, 16384}, Driver::vulkan)},
});

void lower_limit(std::uint32_t& limit, std::uint32_t wanted, std::uint32_t least,
                 const char* name) {
  if (wanted == 0) return;
  core::require(wanted >= least, "{} is {}, but must be at least {}", name, wanted, least);
  limit = std::min(limit, wanted);
}

}  // namespace

Vendor vendor_with_id(std::uint32_t pci_id) {
  switch (pci_id) {
    case 0x10de: return Vendor::nvidia;
    case 0x1002: return Vendor::amd;
    case 0x8086: return Vendor::intel;
    case 0x106b: return Vendor::apple;
    case 0x13b5: return Vendor::arm;
    case 0x5143: return Vendor::qualcomm;
    default: return Vendor::other;
  }
}

std::uint32_t apple_core_count(std::string_view name) {
  const auto is = [&](std::string_view tier) { return name.find(tier) != std::string_view::npos; };
  if (is(" Ultra")) return 80;
  if (is(" Max")) return 40;
  return is(" Pro") && is(" M") ? 20 : 10;
}

Capabilities lowered(Capabilities capabilities, const foveal_device_options& options) {
  constexpr std::uint32_t known_features = FOVEAL_FEATURE_MATRICES | FOVEAL_FEATURE_LANE_LAYOUT |
                                           FOVEAL_FEATURE_HIGHER_LIMITS | FOVEAL_FEATURE_SUBGROUPS;
  core::require((options.without & ~known_features) == 0,
                "without is {:#x}, which has unknown bits", options.without);
  constexpr Capabilities least;
  if (capabilities.bindings && (options.without & FOVEAL_FEATURE_HIGHER_LIMITS) != 0) {
    capabilities.bindings = BindingLimits{};
    capabilities.max_shared_bytes = least.max_shared_bytes;
    capabilities.max_workgroup_threads = std::min(capabilities.max_workgroup_threads, 256U);
    capabilities.max_grid_size = least.max_grid_size;
  }
  lower_limit(capabilities.max_shared_bytes, options.max_shared_bytes, least.max_shared_bytes,
              "max_shared_bytes");
  lower_limit(capabilities.max_workgroup_threads, options.max_workgroup_threads,
              least.max_workgroup_threads, "max_workgroup_threads");
  core::require(options.slice_seconds >= 0, "slice_seconds is {}, but must be positive",
                options.slice_seconds);
  if (options.slice_seconds != 0) capabilities.slice_seconds = options.slice_seconds;
  if ((options.without & FOVEAL_FEATURE_SUBGROUPS) != 0) {
    capabilities.min_subgroup_size = 0;
    capabilities.has_dot2 = false;
  }
  for (auto* unit :
       {&capabilities.f16_matrices, &capabilities.bf16_matrices, &capabilities.f32_matrices}) {
    if ((options.without & (FOVEAL_FEATURE_MATRICES | FOVEAL_FEATURE_SUBGROUPS)) != 0)
      unit->reset();
    if ((options.without & FOVEAL_FEATURE_LANE_LAYOUT) != 0 && *unit) (*unit)->lanes.reset();
  }
  return capabilities;
}

std::vector<std::string> profile_names() {
  std::vector<std::string> names(profiles.size());
  std::ranges::transform(profiles, names.begin(), &Profile::name);
  return names;
}

Capabilities profile_named(std::string_view name) {
  const auto found = std::ranges::find(profiles, name, &Profile::name);
  core::require(found != profiles.end(), "there is no profile '{}'; there are {}", name,
                core::join(profile_names(), ", "));
  return found->capabilities;
}

}  // namespace foveal::plan
