#include "vulkan/enabled_features.hpp"

#include <algorithm>
#include <span>
#include <string_view>

#include "core/error.hpp"

namespace foveal::vulkan {
namespace {

using Vulkan11 = vk::PhysicalDeviceVulkan11Features;
using Vulkan12 = vk::PhysicalDeviceVulkan12Features;
using Vulkan13 = vk::PhysicalDeviceVulkan13Features;

// All zeros if it is not in the chain.
template <class Struct>
Struct chained(const vk::DeviceCreateInfo& created) {
  for (const auto* link = static_cast<const vk::BaseInStructure*>(created.pNext); link != nullptr;
       link = link->pNext) {
    if (link->sType == Struct::structureType) return *reinterpret_cast<const Struct*>(link);
  }
  return {};
}

// A feature can be enabled in the struct of its Vulkan version, or in one of its own.
template <class... Structs>
bool is_on(const vk::DeviceCreateInfo& created, vk::Bool32 Structs::*... members) {
  return ((chained<Structs>(created).*members == vk::True) || ...);
}

bool has_extension(const vk::DeviceCreateInfo& created, std::string_view name) {
  const std::span names(created.ppEnabledExtensionNames, created.enabledExtensionCount);
  return std::ranges::find(names, name) != names.end();
}

vk::PhysicalDeviceFeatures basic_features(const vk::DeviceCreateInfo& created) {
  return created.pEnabledFeatures != nullptr
             ? *created.pEnabledFeatures
             : chained<vk::PhysicalDeviceFeatures2>(created).features;
}

bool has_memory_model(const vk::DeviceCreateInfo& created) {
  using Model = vk::PhysicalDeviceVulkanMemoryModelFeatures;
  if (!is_on(created, &Vulkan12::vulkanMemoryModel, &Model::vulkanMemoryModel)) return false;
  if (!is_on(created, &Vulkan12::vulkanMemoryModelDeviceScope,
             &Model::vulkanMemoryModelDeviceScope)) {
    core::fail(
        FOVEAL_ERROR_UNSUPPORTED,
        "it has vulkanMemoryModel without vulkanMemoryModelDeviceScope, which atomics then need");
  }
  return true;
}

bool has_matrices(const vk::DeviceCreateInfo& created) {
  using Sizes = vk::PhysicalDeviceSubgroupSizeControlFeatures;
  return has_memory_model(created) && basic_features(created).shaderInt16 == vk::True &&
         has_extension(created, vk::KHRCooperativeMatrixExtensionName) &&
         is_on(created, &vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::cooperativeMatrix) &&
         is_on(created, &Vulkan11::storageBuffer16BitAccess,
               &vk::PhysicalDevice16BitStorageFeatures::storageBuffer16BitAccess) &&
         is_on(created, &Vulkan12::shaderFloat16,
               &vk::PhysicalDeviceShaderFloat16Int8Features::shaderFloat16) &&
         is_on(created, &Vulkan13::subgroupSizeControl, &Sizes::subgroupSizeControl) &&
         is_on(created, &Vulkan13::computeFullSubgroups, &Sizes::computeFullSubgroups);
}

bool has_bf16_matrices(const vk::DeviceCreateInfo& created) {
  using Bf16 = vk::PhysicalDeviceShaderBfloat16FeaturesKHR;
  return has_extension(created, vk::KHRShaderBfloat16ExtensionName) &&
         is_on(created, &Bf16::shaderBFloat16Type) &&
         is_on(created, &Bf16::shaderBFloat16CooperativeMatrix);
}

}  // namespace

Features enabled_features(const vk::DeviceCreateInfo& created, Features supported) {
  if (!is_on(created, &Vulkan12::bufferDeviceAddress,
             &vk::PhysicalDeviceBufferDeviceAddressFeatures::bufferDeviceAddress)) {
    core::fail(FOVEAL_ERROR_UNSUPPORTED, "it was made without bufferDeviceAddress");
  }
  Features features;
  features.int64 = supported.int64 && basic_features(created).shaderInt64 == vk::True;
  features.matrices = has_matrices(created) && features.int64 && supported.matrices;
  features.bf16_matrices =
      features.matrices && supported.bf16_matrices && has_bf16_matrices(created);
  return features;
}

}  // namespace foveal::vulkan
