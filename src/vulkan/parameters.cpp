#include "vulkan/parameters.hpp"

#include <cstring>

#include "plan/interface.hpp"
#include "vulkan/errors.hpp"

namespace foveal::vulkan {
namespace {

constexpr std::uint64_t page_bytes = std::uint64_t{256} << 10U;
// The most that a device may ask for, and it keeps the start of a block in few cache lines.
constexpr std::uint64_t alignment_bytes = 256;

vk::raii::DescriptorPool create_pool(const vk::raii::Device& device) {
  const vk::DescriptorPoolSize size{vk::DescriptorType::eUniformBufferDynamic, 1};
  return device.createDescriptorPool({.flags = vk::DescriptorPoolCreateFlagBits::eFreeDescriptorSet,
                                      .maxSets = 1,
                                      .poolSizeCount = 1,
                                      .pPoolSizes = &size});
}

VmaVirtualBlock create_places() {
  const VmaVirtualBlockCreateInfo create{.size = page_bytes};
  VmaVirtualBlock block = nullptr;
  check(vmaCreateVirtualBlock(&create, &block), "keep track of parameters");
  return block;
}

}  // namespace

// The descriptor always spans the largest block, so that much has to follow the last place.
ParameterArena::Page::Page(const ParameterArena& arena)
    : memory(arena.allocator_, MemoryUse::parameters, page_bytes + plan::max_parameter_bytes),
      address(arena.device_.getBufferAddress({.buffer = memory.buffer()})),
      pool(create_pool(arena.device_)),
      set(arena.device_
              .allocateDescriptorSets({.descriptorPool = pool,
                                       .descriptorSetCount = 1,
                                       .pSetLayouts = &arena.set_layout_})
              .front()
              .release()),
      places(create_places(), vmaDestroyVirtualBlock) {
  const vk::DescriptorBufferInfo range{.buffer = memory.buffer(),
                                       .range = plan::max_parameter_bytes};
  arena.device_.updateDescriptorSets(
      vk::WriteDescriptorSet{.dstSet = set,
                             .descriptorCount = 1,
                             .descriptorType = vk::DescriptorType::eUniformBufferDynamic,
                             .pBufferInfo = &range},
      {});
}

class ParameterArena::Lease : public ParameterBlock {
 public:
  Lease(ParameterArena& arena, std::span<const std::byte> parameters) : arena_(arena) {
    const VmaVirtualAllocationCreateInfo wanted{.size = parameters.size(),
                                                .alignment = alignment_bytes};
    const std::scoped_lock lock(arena.mutex_);
    VkDeviceSize offset = 0;
    for (page_ = arena.pages_.begin();; ++page_) {
      if (page_ == arena.pages_.end()) page_ = arena.pages_.emplace(arena.pages_.begin(), arena);
      if (vmaVirtualAllocate(page_->places.get(), &wanted, &place_, &offset) == VK_SUCCESS) break;
    }
    std::memcpy(page_->memory.mapped() + offset, parameters.data(), parameters.size());
    set = page_->set;
    offset_bytes = static_cast<std::uint32_t>(offset);
    address = page_->address + offset;
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() {
    const std::scoped_lock lock(arena_.mutex_);
    vmaVirtualFree(page_->places.get(), place_);
  }

 private:
  ParameterArena& arena_;
  std::list<Page>::iterator page_;
  VmaVirtualAllocation place_ = VK_NULL_HANDLE;
};

ParameterArena::ParameterArena(const vk::raii::Device& device, const Allocator& allocator,
                               vk::DescriptorSetLayout set_layout)
    : device_(device), allocator_(allocator), set_layout_(set_layout) {}

std::shared_ptr<const ParameterBlock> ParameterArena::store(std::span<const std::byte> parameters) {
  return std::make_shared<Lease>(*this, parameters);
}

}  // namespace foveal::vulkan
