// The way between the host's memory and buffers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/recycler.hpp"
#include "vulkan/memory.hpp"
#include "vulkan/queue.hpp"

namespace foveal::vulkan {

class Staging {
 public:
  // What one thread needs for its transfers. One submission is written while the other runs.
  struct Area {
    Allocation memory;
    std::array<Submission, 2> submissions;
  };
  using Lease = core::Recycler<Area>::Lease;

  Staging(const Allocator& allocator, Queue& queue) : allocator_(allocator), queue_(queue) {}

  Lease lease(std::uint64_t least_bytes);
  // A piece at a time, so that they need little memory themselves.
  void upload(std::span<const std::byte> source, vk::Buffer destination,
              std::uint64_t offset_bytes);
  void download(vk::Buffer source, std::uint64_t offset_bytes, std::span<std::byte> destination);

 private:
  const Allocator& allocator_;
  Queue& queue_;
  core::Recycler<Area> areas_;
};

}  // namespace foveal::vulkan
