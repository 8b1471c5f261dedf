#include "vulkan/memory.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "vulkan/errors.hpp"
#include "vulkan/physical_device.hpp"

namespace foveal::vulkan {
namespace {

constexpr std::uint64_t vector_bytes = 16;

VmaAllocator create_allocator(const vk::raii::Instance& instance,
                              const vk::raii::PhysicalDevice& physical_device,
                              const vk::raii::Device& device) {
  const VmaVulkanFunctions functions{
      .vkGetInstanceProcAddr = instance.getDispatcher()->vkGetInstanceProcAddr,
      .vkGetDeviceProcAddr = instance.getDispatcher()->vkGetDeviceProcAddr};
  const VmaAllocatorCreateInfo create{.flags = VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT,
                                      .physicalDevice = *physical_device,
                                      .device = *device,
                                      .pVulkanFunctions = &functions,
                                      .instance = *instance,
                                      .vulkanApiVersion = vk::ApiVersion12};
  VmaAllocator allocator = nullptr;
  check(vmaCreateAllocator(&create, &allocator), "create an allocator");
  return allocator;
}

}  // namespace

Allocator::Allocator(const Instance& instance, const vk::raii::PhysicalDevice& physical_device,
                     const vk::raii::Device& device)
    : handle_(create_allocator(instance.handle(), physical_device, device), vmaDestroyAllocator),
      max_buffer_bytes_(largest_buffer(physical_device, instance.validates()) / vector_bytes *
                        vector_bytes) {}

Allocation::Allocation(const Allocator& allocator, MemoryUse use, std::uint64_t size_bytes)
    : allocator_(allocator.handle()) {
  if (size_bytes > allocator.max_buffer_bytes()) {
    core::fail(FOVEAL_ERROR_OUT_OF_MEMORY, "a buffer of {} bytes is past the device's limit of {}",
               size_bytes, allocator.max_buffer_bytes());
  }
  using Usage = vk::BufferUsageFlagBits;
  // Kernels reach small elements through the word around them, so the end is padded.
  vk::BufferCreateInfo buffer{
      .size = core::round_up(std::max<std::uint64_t>(size_bytes, 1), vector_bytes),
      .usage = Usage::eTransferSrc | Usage::eTransferDst};
  VmaAllocationCreateInfo memory{.usage = VMA_MEMORY_USAGE_AUTO_PREFER_DEVICE};
  if (use == MemoryUse::tensors) {
    buffer.usage |= Usage::eStorageBuffer | Usage::eShaderDeviceAddress;
  } else {
    memory.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT;
    memory.requiredFlags = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  }
  if (use == MemoryUse::parameters) {
    buffer.usage = Usage::eUniformBuffer | Usage::eStorageBuffer | Usage::eShaderDeviceAddress;
    memory.flags |= VMA_ALLOCATION_CREATE_HOST_ACCESS_SEQUENTIAL_WRITE_BIT;
  } else if (use == MemoryUse::staging) {
    memory.usage = VMA_MEMORY_USAGE_AUTO_PREFER_HOST;
    memory.flags |= VMA_ALLOCATION_CREATE_HOST_ACCESS_RANDOM_BIT;
  }
  constexpr std::uint64_t cache_line_alignment = 256;
  VmaAllocationInfo info{};
  check(vmaCreateBufferWithAlignment(allocator_, &static_cast<const VkBufferCreateInfo&>(buffer),
                                     &memory, cache_line_alignment, &buffer_, &memory_, &info),
        core::format("allocate {} bytes", size_bytes).c_str());
  mapped_ = static_cast<std::byte*>(info.pMappedData);
}

Allocation::~Allocation() { vmaDestroyBuffer(allocator_, buffer_, memory_); }

}  // namespace foveal::vulkan
