#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>

#include "vulkan/memory.hpp"
#include "vulkan/queue.hpp"

namespace foveal::vulkan {

// Copies between the host and buffers, a piece at a time, so that it needs little memory itself.
class Staging {
 public:
  Staging(const Allocator& allocator, Queue& queue) : allocator_(allocator), submission_(queue) {}

  void upload(std::span<const std::byte> source, vk::Buffer destination,
              std::uint64_t offset_bytes);
  void download(vk::Buffer source, std::uint64_t offset_bytes, std::span<std::byte> destination);

 private:
  const Allocation& area();
  void copy(vk::Buffer source, vk::Buffer destination, const vk::BufferCopy& region);

  const Allocator& allocator_;
  std::mutex mutex_;
  Submission submission_;
  std::optional<Allocation> area_;
};

}  // namespace foveal::vulkan
