#include "vulkan/features.hpp"

#include <algorithm>
#include <set>
#include <string>

namespace foveal::vulkan {
namespace {

using Extensions = std::set<std::string, std::less<>>;

Extensions extensions_of(const vk::raii::PhysicalDevice& device) {
  Extensions names;
  for (const vk::ExtensionProperties& extension : device.enumerateDeviceExtensionProperties()) {
    names.emplace(extension.extensionName.data());
  }
  return names;
}

template <class Struct>
Struct features_of(const vk::raii::PhysicalDevice& device) {
  return device.getFeatures2<vk::PhysicalDeviceFeatures2, Struct>().template get<Struct>();
}

template <class Struct>
Struct properties_of(const vk::raii::PhysicalDevice& device) {
  return device.getProperties2<vk::PhysicalDeviceProperties2, Struct>().template get<Struct>();
}

bool all_true(std::initializer_list<vk::Bool32> flags) {
  return std::ranges::find(flags, vk::False) == flags.end();
}

bool has_matrices(const vk::raii::PhysicalDevice& device, const Extensions& extensions) {
  if (!extensions.contains(vk::KHRCooperativeMatrixExtensionName) ||
      !extensions.contains(vk::EXTSubgroupSizeControlExtensionName)) {
    return false;
  }
  const auto core = features_of<vk::PhysicalDeviceVulkan12Features>(device);
  const auto sizes = features_of<vk::PhysicalDeviceSubgroupSizeControlFeatures>(device);
  const auto subgroups = properties_of<vk::PhysicalDeviceSubgroupProperties>(device);
  const auto stages = properties_of<vk::PhysicalDeviceSubgroupSizeControlProperties>(device)
                          .requiredSubgroupSizeStages;
  return all_true(
             {features_of<vk::PhysicalDeviceCooperativeMatrixFeaturesKHR>(device).cooperativeMatrix,
              core.shaderFloat16, core.vulkanMemoryModel, core.vulkanMemoryModelDeviceScope,
              sizes.subgroupSizeControl, sizes.computeFullSubgroups,
              device.getFeatures().shaderInt16,
              features_of<vk::PhysicalDeviceVulkan11Features>(device).storageBuffer16BitAccess}) &&
         (subgroups.supportedOperations & vk::SubgroupFeatureFlagBits::eShuffle) &&
         (subgroups.supportedOperations & vk::SubgroupFeatureFlagBits::eBallot) &&
         (stages & vk::ShaderStageFlagBits::eCompute);
}

bool has_bf16_matrices(const vk::raii::PhysicalDevice& device, const Extensions& extensions) {
  if (!extensions.contains(vk::KHRShaderBfloat16ExtensionName)) return false;
  const auto bf16 = features_of<vk::PhysicalDeviceShaderBfloat16FeaturesKHR>(device);
  return all_true({bf16.shaderBFloat16Type, bf16.shaderBFloat16CooperativeMatrix});
}

plan::Vendor vendor_of(const vk::PhysicalDeviceProperties& properties) {
  if (properties.deviceType == vk::PhysicalDeviceType::eCpu) return plan::Vendor::software;
  switch (properties.vendorID) {
    case 0x10de: return plan::Vendor::nvidia;
    case 0x1002: return plan::Vendor::amd;
    case 0x8086: return plan::Vendor::intel;
    case 0x106b: return plan::Vendor::apple;
    case 0x13b5: return plan::Vendor::arm;
    case 0x5143: return plan::Vendor::qualcomm;
    default: return plan::Vendor::other;
  }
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
  return device.getProperties().deviceType == vk::PhysicalDeviceType::eDiscreteGpu ? 32 : 8;
}

std::optional<plan::MatrixUnit> find_matrix_unit(const vk::raii::PhysicalDevice& device,
                                                 vk::ComponentTypeKHR operands) {
  const auto sizes = properties_of<vk::PhysicalDeviceSubgroupSizeControlProperties>(device);
  const std::vector<vk::CooperativeMatrixPropertiesKHR> shapes =
      device.getCooperativeMatrixPropertiesKHR();
  for (const plan::MatrixUnit& unit :
       {plan::MatrixUnit{16, 16}, plan::MatrixUnit{8, 16}, plan::MatrixUnit{8, 8}}) {
    const auto matches = [&](const vk::CooperativeMatrixPropertiesKHR& shape) {
      return shape.MSize == unit.rows && shape.NSize == unit.columns &&
             shape.KSize == unit.columns && shape.AType == operands && shape.BType == operands &&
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

}  // namespace

Features supported_features(const vk::raii::PhysicalDevice& device) {
  const Extensions extensions = extensions_of(device);
  Features features;
  features.int64 = device.getFeatures().shaderInt64 == vk::True;
  features.matrices = features.int64 && has_matrices(device, extensions);
  features.bf16_matrices = features.matrices && has_bf16_matrices(device, extensions);
  features.pipeline_statistics =
      extensions.contains(vk::KHRPipelineExecutablePropertiesExtensionName);
  return features;
}

// All are left off, so that the validation layer proves that the other kernels do without them.
Features without_disabled(Features features, const foveal_device_options& options) {
  if ((options.disabled_features & FOVEAL_FEATURE_MATRICES) == 0) return features;
  return {.pipeline_statistics = features.pipeline_statistics};
}

FeatureRequest::FeatureRequest(const vk::raii::PhysicalDevice& device, Features features) {
  auto& core = chain_.get<vk::PhysicalDeviceVulkan12Features>();
  core.bufferDeviceAddress = vk::True;
  // Vulkan demands this one wherever it is offered.
  constexpr const char* portability_subset = "VK_KHR_portability_subset";
  if (extensions_of(device).contains(portability_subset)) extensions_.push_back(portability_subset);

  if (features.int64) chain_.get().features.shaderInt64 = vk::True;
  if (features.matrices) {
    extensions_.insert(extensions_.end(), {vk::KHRCooperativeMatrixExtensionName,
                                           vk::EXTSubgroupSizeControlExtensionName});
    auto& sizes = chain_.get<vk::PhysicalDeviceSubgroupSizeControlFeatures>();
    chain_.get<vk::PhysicalDeviceCooperativeMatrixFeaturesKHR>().cooperativeMatrix = vk::True;
    core.shaderFloat16 = core.vulkanMemoryModel = core.vulkanMemoryModelDeviceScope = vk::True;
    sizes.subgroupSizeControl = sizes.computeFullSubgroups = vk::True;
    chain_.get().features.shaderInt16 = vk::True;
    chain_.get<vk::PhysicalDeviceVulkan11Features>().storageBuffer16BitAccess = vk::True;
  } else {
    chain_.unlink<vk::PhysicalDeviceCooperativeMatrixFeaturesKHR>();
    chain_.unlink<vk::PhysicalDeviceSubgroupSizeControlFeatures>();
  }
  if (features.bf16_matrices) {
    extensions_.push_back(vk::KHRShaderBfloat16ExtensionName);
    auto& bf16 = chain_.get<vk::PhysicalDeviceShaderBfloat16FeaturesKHR>();
    bf16.shaderBFloat16Type = bf16.shaderBFloat16CooperativeMatrix = vk::True;
  } else {
    chain_.unlink<vk::PhysicalDeviceShaderBfloat16FeaturesKHR>();
  }
  if (features.pipeline_statistics) {
    extensions_.push_back(vk::KHRPipelineExecutablePropertiesExtensionName);
    chain_.get<vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR>().pipelineExecutableInfo =
        vk::True;
  } else {
    chain_.unlink<vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR>();
  }
}

// The largest allocation is only what a driver promises. It may give more, up to the largest
// buffer.
std::uint64_t largest_buffer(const vk::raii::PhysicalDevice& device) {
  return extensions_of(device).contains(vk::KHRMaintenance4ExtensionName)
             ? properties_of<vk::PhysicalDeviceMaintenance4Properties>(device).maxBufferSize
             : properties_of<vk::PhysicalDeviceMaintenance3Properties>(device)
                   .maxMemoryAllocationSize;
}

plan::Capabilities read_capabilities(const vk::raii::PhysicalDevice& device, Features features) {
  const vk::PhysicalDeviceProperties properties = device.getProperties();
  const vk::PhysicalDeviceLimits& limits = properties.limits;
  plan::Capabilities capabilities{
      .vendor = vendor_of(properties),
      .core_count = count_cores(device),
      .max_workgroup_threads =
          std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
      .max_shared_bytes = limits.maxComputeSharedMemorySize,
      .max_grid_size = std::ranges::min(limits.maxComputeWorkGroupCount)};
  if (features.matrices)
    capabilities.f16_matrices = find_matrix_unit(device, vk::ComponentTypeKHR::eFloat16);
  if (features.bf16_matrices)
    capabilities.bf16_matrices = find_matrix_unit(device, vk::ComponentTypeKHR::eBfloat16);
  return capabilities;
}

}  // namespace foveal::vulkan
