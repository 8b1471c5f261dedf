#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "vulkan/instance.hpp"

namespace foveal::vulkan {

class Allocator {
 public:
  Allocator(const Instance& instance, const vk::raii::PhysicalDevice& physical_device,
            const vk::raii::Device& device);
  [[nodiscard]] VmaAllocator handle() const { return handle_.get(); }
  [[nodiscard]] std::uint64_t max_buffer_bytes() const { return max_buffer_bytes_; }

 private:
  std::unique_ptr<VmaAllocator_T, void (*)(VmaAllocator)> handle_;
  std::uint64_t max_buffer_bytes_;
};

enum class MemoryUse : std::uint8_t {
  tensors,     // On the device.
  parameters,  // Mapped, and on the device where it has such memory.
  staging,     // Mapped, on the host.
};

// A Vulkan buffer with its memory.
class Allocation {
 public:
  Allocation(const Allocator& allocator, MemoryUse use, std::uint64_t size_bytes);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  [[nodiscard]] vk::Buffer buffer() const { return buffer_; }
  // Coherent, so it needs no flush.
  [[nodiscard]] std::byte* mapped() const { return mapped_; }

 private:
  VmaAllocator allocator_;
  VkBuffer buffer_ = VK_NULL_HANDLE;
  VmaAllocation memory_ = nullptr;
  std::byte* mapped_ = nullptr;
};

}  // namespace foveal::vulkan
