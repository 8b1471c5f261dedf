#include "wgsl/facts.hpp"

#include <algorithm>
#include <array>

namespace foveal::wgsl {
namespace {

using plan::Vendor;

struct Maker {
  const char* name;
  Vendor vendor;
  std::uint32_t core_count;
};

// WebGPU does not count cores. These are of large parts, as too many splits cost less than too few.
// A measured count would vary from run to run, and the bits of a result with it.
constexpr auto makers = std::to_array<Maker>({{"nvidia", Vendor::nvidia, 128},
                                              {"amd", Vendor::amd, 64},
                                              {"intel", Vendor::intel, 16},
                                              {"apple", Vendor::apple, 16},
                                              {"arm", Vendor::arm, 4},
                                              {"qualcomm", Vendor::qualcomm, 4}});

Maker maker_of(const DeviceFacts& facts) {
  if (facts.is_software) return {"", Vendor::software, 8};
  const auto found = std::ranges::find(makers, facts.vendor, &Maker::name);
  // Firefox names no vendor, whatever the GPU.
  return found != makers.end() ? *found : Maker{"", Vendor::other, 64};
}

std::optional<plan::MatrixUnit> find_unit(const DeviceFacts& facts, foveal_dtype operands) {
  for (plan::MatrixUnit unit :
       {plan::MatrixUnit{16, 16}, plan::MatrixUnit{8, 16}, plan::MatrixUnit{8, 8}}) {
    const auto matches = [&](const MatrixShape& shape) {
      return shape.operands == operands && shape.sums == FOVEAL_DTYPE_F32 &&
             shape.rows == unit.rows && shape.columns == unit.columns &&
             shape.inner == unit.columns;
    };
    // Each row needs a thread.
    unit.most_lanes = facts.max_subgroup_size;
    if (unit.most_lanes >= unit.rows && std::ranges::any_of(facts.matrices, matches)) return unit;
  }
  return std::nullopt;
}

}  // namespace

const char* name_of(Vendor vendor) {
  const auto found = std::ranges::find(makers, vendor, &Maker::vendor);
  return found != makers.end() ? found->name : "";
}

plan::Capabilities capabilities_of(const DeviceFacts& facts) {
  constexpr std::int64_t addressable_bytes = (std::int64_t{1} << 32U) - 256;
  constexpr std::uint32_t useful_bindings = 24;
  constexpr double probe_flops = 128.0 * 1024 * 8 * 16 * 2;  // Of a workgroup.
  const Maker maker = maker_of(facts);
  const plan::BindingLimits& limits = facts.bindings;
  return {.vendor = maker.vendor,
          .core_count = maker.core_count,
          .max_workgroup_threads = facts.max_workgroup_threads,
          .max_shared_bytes = facts.max_shared_bytes,
          .max_grid_size = facts.max_grid_size,
          .f16_matrices = find_unit(facts, FOVEAL_DTYPE_F16),
          .f32_matrices = find_unit(facts, FOVEAL_DTYPE_F32),
          .api = plan::Api::webgpu,
          .driver = facts.driver,
          .bindings = plan::BindingLimits{std::min(limits.count, useful_bindings),
                                          std::min(limits.most_bytes, addressable_bytes),
                                          std::max<std::int64_t>(limits.alignment_bytes, 16)},
          .min_subgroup_size = facts.min_subgroup_size,
          .measured_flops = facts.probe_rate * probe_flops};
}

}  // namespace foveal::wgsl
