#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>

#include "vulkan/memory.hpp"

namespace foveal::vulkan {

// Where a pass's parameters lie, as vkCmdBindDescriptorSets wants it and as a kernel does.
struct ParameterBlock {
  vk::DescriptorSet set;
  std::uint32_t offset_bytes = 0;
  vk::DeviceAddress address = 0;
};

// Parameter blocks, cut from a few uniform buffers, so that a binding is seldom more than a memcpy.
class ParameterArena {
 public:
  ParameterArena(const vk::raii::Device& device, const Allocator& allocator,
                 vk::DescriptorSetLayout set_layout);

  // The place is taken until the result is dropped, which has to happen before the arena goes.
  std::shared_ptr<const ParameterBlock> store(std::span<const std::byte> parameters);

 private:
  struct Page {
    explicit Page(const ParameterArena& arena);

    Allocation memory;
    vk::DeviceAddress address;
    vk::raii::DescriptorPool pool;
    vk::DescriptorSet set;
    std::unique_ptr<VmaVirtualBlock_T, void (*)(VmaVirtualBlock)> places;
  };
  class Lease;

  const vk::raii::Device& device_;
  const Allocator& allocator_;
  vk::DescriptorSetLayout set_layout_;
  std::mutex mutex_;
  std::list<Page> pages_;
};

}  // namespace foveal::vulkan
