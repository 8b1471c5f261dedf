#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "plan/plan.hpp"
#include "vulkan/features.hpp"
#include "vulkan/pipeline_store.hpp"
#include "vulkan/shader_code.hpp"

namespace foveal::vulkan {

using PipelinesByRole = std::map<plan::Role, vk::Pipeline>;

// Compiles each pipeline once, and keeps it for the life of the device. All have the same layout:
// one uniform block of parameters.
class Pipelines {
 public:
  Pipelines(const vk::raii::Device& device, Features features, FloatModes modes,
            vk::PipelineCache cache, std::optional<PipelineStore> store);

  [[nodiscard]] vk::DescriptorSetLayout set_layout() const { return set_layout_; }
  [[nodiscard]] vk::PipelineLayout layout() const { return layout_; }
  vk::Pipeline get(const plan::Pipeline& pipeline);
  // Those that are new are compiled side by side.
  PipelinesByRole get(const std::vector<const plan::Kernel*>& kernels);
  // What the driver says of its code, such as the registers used.
  [[nodiscard]] std::vector<std::pair<std::string, std::uint64_t>> statistics(
      const plan::Pipeline& pipeline) const;

 private:
  // Null if it has not been compiled.
  vk::Pipeline find(const plan::Pipeline& pipeline);
  [[nodiscard]] vk::raii::Pipeline compile(plan::Pipeline pipeline,
                                           vk::PipelineCreateFlags flags) const;

  const vk::raii::Device& device_;
  Features features_;
  FloatModes modes_;
  vk::PipelineCache cache_;  // A host's, or null.
  std::optional<PipelineStore> store_;
  vk::raii::DescriptorSetLayout set_layout_;
  vk::raii::PipelineLayout layout_;
  std::mutex mutex_;
  std::map<plan::Pipeline, vk::raii::Pipeline> compiled_;
};

}  // namespace foveal::vulkan
