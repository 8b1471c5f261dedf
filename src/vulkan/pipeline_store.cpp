#include "vulkan/pipeline_store.hpp"

#include <algorithm>

namespace foveal::vulkan {

PipelineStore::PipelineStore(const store::Path& cache_folder,
                             const vk::raii::PhysicalDevice& physical_device)
    : blobs_(cache_folder / "pipelines") {
  const vk::PhysicalDeviceProperties properties = physical_device.getProperties();
  header_ = {.headerSize = sizeof header_,
             .headerVersion = VK_PIPELINE_CACHE_HEADER_VERSION_ONE,
             .vendorID = properties.vendorID,
             .deviceID = properties.deviceID};
  std::ranges::copy(properties.pipelineCacheUUID, std::begin(header_.pipelineCacheUUID));
  driver_version_ = properties.driverVersion;
}

vk::raii::Pipeline PipelineStore::through_cache(const vk::raii::Device& device,
                                                store::Hash pipeline,
                                                const Compile& compile) const {
  // Some drivers keep their UUID over an update, or between their 32-bit and 64-bit builds.
  const std::uint64_t key = pipeline.add(header_).add(driver_version_).add(sizeof(void*)).value();
  std::string known = blobs_.load(key);
  if (!known.starts_with({reinterpret_cast<const char*>(&header_), sizeof header_})) known.clear();
  const vk::raii::PipelineCache cache =
      device.createPipelineCache({.initialDataSize = known.size(), .pInitialData = known.data()});
  vk::raii::Pipeline made = compile(cache);
  const std::vector<std::uint8_t> data = cache.getData();
  if (data.size() != known.size())
    blobs_.save(key, {reinterpret_cast<const char*>(data.data()), data.size()});
  return made;
}

}  // namespace foveal::vulkan
