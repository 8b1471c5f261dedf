#include "vulkan/physical_device.hpp"

#include <algorithm>
#include <span>

namespace foveal::vulkan {
namespace {

template <class Struct>
Struct properties_of(const vk::raii::PhysicalDevice& device) {
  return device.getProperties2<vk::PhysicalDeviceProperties2, Struct>().template get<Struct>();
}

vk::DriverId driver_of(const vk::raii::PhysicalDevice& device) {
  return properties_of<vk::PhysicalDeviceDriverProperties>(device).driverID;
}

plan::Vendor vendor_of(const vk::raii::PhysicalDevice& device) {
  const vk::PhysicalDeviceProperties properties = device.getProperties();
  if (properties.deviceType == vk::PhysicalDeviceType::eCpu) return plan::Vendor::software;
  if (driver_of(device) == vk::DriverId::eMesaHoneykrisp) return plan::Vendor::apple;
  return plan::vendor_with_id(properties.vendorID);
}

// NVIDIA's compiler is known to get matrix attention wrong on Turing, whose cores hold 32 warps.
bool miscompiles_matrices(const vk::raii::PhysicalDevice& device) {
  return driver_of(device) == vk::DriverId::eNvidiaProprietary &&
         extensions_of(device).contains(vk::NVShaderSmBuiltinsExtensionName) &&
         properties_of<vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV>(device).shaderWarpsPerSM ==
             32;
}

// Core Vulkan does not say, so without a vendor's extension this is a guess from the kind of
// device.
std::uint32_t count_cores(const vk::raii::PhysicalDevice& device) {
  const Extensions extensions = extensions_of(device);
  if (extensions.contains(vk::NVShaderSmBuiltinsExtensionName)) {
    return properties_of<vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV>(device).shaderSMCount;
  }
  if (extensions.contains(vk::AMDShaderCoreProperties2ExtensionName)) {
    return properties_of<vk::PhysicalDeviceShaderCoreProperties2AMD>(device).activeComputeUnitCount;
  }
  if (extensions.contains(vk::ARMShaderCoreBuiltinsExtensionName)) {
    return properties_of<vk::PhysicalDeviceShaderCoreBuiltinsPropertiesARM>(device).shaderCoreCount;
  }
  if (vendor_of(device) == plan::Vendor::apple)
    return plan::apple_core_count(device.getProperties().deviceName.data());
  return device.getProperties().deviceType == vk::PhysicalDeviceType::eDiscreteGpu ? 32 : 8;
}

std::optional<plan::MatrixUnit> find_matrix_unit(const vk::raii::PhysicalDevice& device,
                                                 vk::ComponentTypeKHR operands) {
  const auto sizes = properties_of<vk::PhysicalDeviceSubgroupSizeControlProperties>(device);
  const std::vector<vk::CooperativeMatrixPropertiesKHR> shapes =
      device.getCooperativeMatrixPropertiesKHR();
  // Those that are not square can only be used transposed.
  const auto transposed = [](std::uint32_t m, std::uint32_t n) {
    return plan::MatrixUnit{.rows = n, .columns = m, .transposed_depth = 16};
  };
  for (const plan::MatrixUnit& unit :
       {plan::MatrixUnit{16, 16}, transposed(8, 16), transposed(8, 8), transposed(16, 8),
        plan::MatrixUnit{8, 8}}) {
    const auto matches = [&](const vk::CooperativeMatrixPropertiesKHR& shape) {
      return shape.MSize == unit.columns && shape.NSize == unit.rows &&
             shape.KSize == unit.depth() && shape.AType == operands && shape.BType == operands &&
             shape.CType == vk::ComponentTypeKHR::eFloat32 &&
             shape.ResultType == vk::ComponentTypeKHR::eFloat32 &&
             shape.scope == vk::ScopeKHR::eSubgroup;
    };
    const bool has_width = sizes.minSubgroupSize <= unit.subgroup_size() &&
                           unit.subgroup_size() <= sizes.maxSubgroupSize;
    if (has_width && std::ranges::any_of(shapes, matches)) return unit;
  }
  return std::nullopt;
}

bool host_can_map_device_memory(const vk::raii::PhysicalDevice& device) {
  using Flag = vk::MemoryPropertyFlagBits;
  const vk::MemoryPropertyFlags wanted =
      Flag::eDeviceLocal | Flag::eHostVisible | Flag::eHostCoherent;
  const vk::PhysicalDeviceMemoryProperties memory = device.getMemoryProperties();
  return std::ranges::any_of(
      std::span(memory.memoryTypes).first(memory.memoryTypeCount),
      [&](const vk::MemoryType& type) { return (type.propertyFlags & wanted) == wanted; });
}

}  // namespace

Extensions extensions_of(const vk::raii::PhysicalDevice& device) {
  Extensions names;
  for (const vk::ExtensionProperties& extension : device.enumerateDeviceExtensionProperties()) {
    names.emplace(extension.extensionName.data());
  }
  return names;
}

bool can_require_subgroup_size(const vk::raii::PhysicalDevice& device) {
  return extensions_of(device).contains(vk::EXTSubgroupSizeControlExtensionName) &&
         (properties_of<vk::PhysicalDeviceSubgroupSizeControlProperties>(device)
              .requiredSubgroupSizeStages &
          vk::ShaderStageFlagBits::eCompute);
}

bool has_usable_subgroups(const vk::raii::PhysicalDevice& device) {
  if (!extensions_of(device).contains(vk::EXTSubgroupSizeControlExtensionName)) return false;
  const auto subgroups = properties_of<vk::PhysicalDeviceSubgroupProperties>(device);
  const auto sizes = properties_of<vk::PhysicalDeviceSubgroupSizeControlProperties>(device);
  return (subgroups.supportedOperations & vk::SubgroupFeatureFlagBits::eShuffle) &&
         (subgroups.supportedOperations & vk::SubgroupFeatureFlagBits::eBallot) &&
         (sizes.minSubgroupSize == sizes.maxSubgroupSize || can_require_subgroup_size(device));
}

std::uint64_t largest_buffer(const vk::raii::PhysicalDevice& device, bool is_validated) {
  const auto heaps = device.getMemoryProperties().memoryHeaps;
  const std::uint64_t promised =
      properties_of<vk::PhysicalDeviceMaintenance3Properties>(device).maxMemoryAllocationSize;
  const std::uint64_t allowed =
      extensions_of(device).contains(vk::KHRMaintenance4ExtensionName)
          ? properties_of<vk::PhysicalDeviceMaintenance4Properties>(device).maxBufferSize
          : promised;
  return std::min({is_validated ? promised : allowed, allowed,
                   std::ranges::max(heaps, {}, &vk::MemoryHeap::size).size});
}

FloatModes float_modes_of(const vk::raii::PhysicalDevice& device) {
  const auto controls = properties_of<vk::PhysicalDeviceFloatControlsProperties>(device);
  using enum vk::ShaderFloatControlsIndependence;
  const auto widths = [](vk::ShaderFloatControlsIndependence independence, vk::Bool32 for_f16,
                         vk::Bool32 for_f64) {
    if (for_f16 == vk::False || independence == eNone) return Widths::none;
    if (independence == eAll) return Widths::f16;
    return for_f64 == vk::True ? Widths::f16_and_f64 : Widths::none;
  };
  const Widths subnormals =
      widths(controls.denormBehaviorIndependence, controls.shaderDenormPreserveFloat16,
             controls.shaderDenormPreserveFloat64);
  // NVIDIA's compiler keeps subnormals and infinities unasked, and lavapipe the former.
  const bool is_nvidia = driver_of(device) == vk::DriverId::eNvidiaProprietary;
  const bool keeps_unasked = is_nvidia || (vendor_of(device) == plan::Vendor::software &&
                                           controls.shaderDenormFlushToZeroFloat16 == vk::False);
  return {
      .keeps_subnormals = is_nvidia ? Widths::none : subnormals,
      .rounds_to_even =
          widths(controls.roundingModeIndependence, controls.shaderRoundingModeRTEFloat16,
                 controls.shaderRoundingModeRTEFloat64),
      .keeps_infinities = controls.shaderSignedZeroInfNanPreserveFloat32 == vk::True && !is_nvidia
                              ? Widths::f32
                              : Widths::none,
      .flushes_f16 = subnormals == Widths::none && !keeps_unasked};
}

plan::Capabilities read_capabilities(const vk::raii::PhysicalDevice& device, Features features) {
  const vk::PhysicalDeviceProperties properties = device.getProperties();
  const vk::PhysicalDeviceLimits& limits = properties.limits;
  plan::Capabilities capabilities{
      .vendor = vendor_of(device),
      .core_count = count_cores(device),
      .max_workgroup_threads =
          std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
      .max_shared_bytes = limits.maxComputeSharedMemorySize,
      .max_grid_size = std::ranges::min(limits.maxComputeWorkGroupCount),
      .has_counters = host_can_map_device_memory(device)};
  if (features.subgroups) {
    const auto sizes = properties_of<vk::PhysicalDeviceSubgroupSizeControlProperties>(device);
    capabilities.min_subgroup_size = sizes.minSubgroupSize;
    // The limit holds only where a size is required.
    if (features.requires_subgroup_size)
      capabilities.max_workgroup_subgroups = sizes.maxComputeWorkgroupSubgroups;
  }
  if (float_modes_of(device).flushes_f16) return capabilities;
  capabilities.has_dot2 = features.dot2;
  if (miscompiles_matrices(device)) return capabilities;
  if (features.matrices)
    capabilities.f16_matrices = find_matrix_unit(device, vk::ComponentTypeKHR::eFloat16);
  if (features.bf16_matrices)
    capabilities.bf16_matrices = find_matrix_unit(device, vk::ComponentTypeKHR::eBfloat16);
  return capabilities;
}

}  // namespace foveal::vulkan
