// Keeps compiled pipelines between processes, as a VkPipelineCache for each.
#pragma once

#include <functional>

#include "store/blobs.hpp"
#include "vulkan/api.hpp"

namespace foveal::vulkan {

class PipelineStore {
 public:
  using Compile = std::function<vk::raii::Pipeline(vk::PipelineCache)>;

  PipelineStore(const store::Path& cache_folder, const vk::raii::PhysicalDevice& physical_device);

  // Gives `compile` the cache of the pipeline with this hash, and saves what it adds at once: a
  // process need not live to release its device.
  [[nodiscard]] vk::raii::Pipeline through_cache(const vk::raii::Device& device,
                                                 store::Hash pipeline,
                                                 const Compile& compile) const;

 private:
  store::Blobs blobs_;
  VkPipelineCacheHeaderVersionOne header_{};  // What this driver's caches start with.
  std::uint32_t driver_version_ = 0;
};

}  // namespace foveal::vulkan
