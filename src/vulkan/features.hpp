// What Foveal asks of a device, and what it can do with what it got.
#pragma once

#include <vector>

#include "plan/capabilities.hpp"
#include "vulkan/api.hpp"

namespace foveal::vulkan {

// Groups of Vulkan features and extensions that are of use only together.
struct Features {
  bool int64 = false;
  bool matrices = false;
  bool bf16_matrices = false;
  bool pipeline_statistics = false;
};

Features supported_features(const vk::raii::PhysicalDevice& device);

Features without_disabled(Features features, const foveal_device_options& options);

// The part of a VkDeviceCreateInfo that enables them. It points into itself, so it stays in place.
class FeatureRequest {
 public:
  FeatureRequest(const vk::raii::PhysicalDevice& device, Features features);
  FeatureRequest(const FeatureRequest&) = delete;
  FeatureRequest& operator=(const FeatureRequest&) = delete;

  [[nodiscard]] const vk::PhysicalDeviceFeatures2& chain() const { return chain_.get(); }
  [[nodiscard]] const std::vector<const char*>& extensions() const { return extensions_; }

 private:
  vk::StructureChain<
      vk::PhysicalDeviceFeatures2, vk::PhysicalDeviceVulkan11Features,
      vk::PhysicalDeviceVulkan12Features, vk::PhysicalDeviceCooperativeMatrixFeaturesKHR,
      vk::PhysicalDeviceSubgroupSizeControlFeatures, vk::PhysicalDeviceShaderBfloat16FeaturesKHR,
      vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR>
      chain_;
  std::vector<const char*> extensions_;
};

std::uint64_t largest_buffer(const vk::raii::PhysicalDevice& device);

// Without the lane layouts, which have to be measured.
plan::Capabilities read_capabilities(const vk::raii::PhysicalDevice& device, Features features);

}  // namespace foveal::vulkan
