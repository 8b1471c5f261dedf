// What Foveal asks of a device, and what it can do with what it got.
#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "vulkan/api.hpp"

namespace foveal::vulkan {

// Groups of Vulkan features and extensions that are of use only together.
struct Features {
  bool int64 = false;
  bool subgroups = false;               // With f16, 16-bit loads and the memory model.
  bool requires_subgroup_size = false;  // Or else the device has only one.
  bool dot2 = false;
  bool matrices = false;
  bool bf16_matrices = false;
  bool pipeline_statistics = false;
  bool pipeline_robustness = false;
};

Features supported_features(const vk::raii::PhysicalDevice& device);

// Those of `supported` that a host made its device with. Refuses a device that no kernel can use.
Features enabled_features(const VkDeviceCreateInfo& created, Features supported);

// Less those that the options turn off, or that no kernel would be picked for.
Features worth_using(Features features, const foveal_device_options& options);

// Adds features and their extensions to a VkDeviceCreateInfo, which then points into this object.
// A feature is set in place if the chain has a struct for it, as Vulkan allows only one.
class FeatureRequest {
 public:
  FeatureRequest(const vk::raii::PhysicalDevice& device, Features features,
                 VkDeviceCreateInfo& create);
  FeatureRequest(const FeatureRequest&) = delete;
  FeatureRequest& operator=(const FeatureRequest&) = delete;

 private:
  void add_extension(const char* name);

  std::list<std::vector<std::uint64_t>> structs_;
  std::vector<const char*> extensions_;
  VkPhysicalDeviceFeatures basic_{};
};

}  // namespace foveal::vulkan
