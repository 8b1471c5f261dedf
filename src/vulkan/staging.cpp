#include "vulkan/staging.hpp"

#include <algorithm>
#include <cstring>

namespace foveal::vulkan {
namespace {

constexpr std::size_t piece_bytes = std::size_t{16} << 20U;

}  // namespace

const Allocation& Staging::area() {
  return area_ ? *area_ : area_.emplace(allocator_, MemoryUse::staging, piece_bytes);
}

void Staging::copy(vk::Buffer source, vk::Buffer destination, const vk::BufferCopy& region) {
  submission_.record([&](const vk::raii::CommandBuffer& commands) {
    commands.copyBuffer(source, destination, region);
  });
  submission_.run();
}

void Staging::upload(std::span<const std::byte> source, vk::Buffer destination,
                     std::uint64_t offset_bytes) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t done = 0; done < source.size(); done += piece_bytes) {
    const std::size_t size = std::min(piece_bytes, source.size() - done);
    std::memcpy(area().mapped(), &source[done], size);
    copy(area().buffer(), destination, {.dstOffset = offset_bytes + done, .size = size});
  }
}

void Staging::download(vk::Buffer source, std::uint64_t offset_bytes,
                       std::span<std::byte> destination) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t done = 0; done < destination.size(); done += piece_bytes) {
    const std::size_t size = std::min(piece_bytes, destination.size() - done);
    copy(source, area().buffer(), {.srcOffset = offset_bytes + done, .size = size});
    std::memcpy(&destination[done], area().mapped(), size);
  }
}

}  // namespace foveal::vulkan
