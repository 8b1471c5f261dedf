#include "vulkan/staging.hpp"

#include <algorithm>
#include <cstring>

namespace foveal::vulkan {
namespace {

constexpr std::size_t piece_bytes = std::size_t{16} << 20U;

void copy_piece(Staging::Area& area, vk::Buffer source, vk::Buffer destination,
                const vk::BufferCopy& region) {
  Submission& submission = area.submissions.front();
  submission.record([&](const vk::raii::CommandBuffer& commands) {
    commands.copyBuffer(source, destination, region);
  });
  submission.run();
}

}  // namespace

Staging::Lease Staging::lease(std::uint64_t least_bytes) {
  // All the transfers of a decode step get the same size, and so the same command buffers.
  constexpr std::uint64_t small_bytes = std::uint64_t{256} << 10U;
  return areas_.lease(std::max(least_bytes, small_bytes), [&](std::uint64_t size_bytes) {
    return Area{{allocator_, MemoryUse::staging, size_bytes},
                {Submission(queue_), Submission(queue_)}};
  });
}

void Staging::upload(std::span<const std::byte> source, vk::Buffer destination,
                     std::uint64_t offset_bytes) {
  Lease area = lease(std::min(piece_bytes, source.size()));
  for (std::size_t done = 0; done < source.size(); done += piece_bytes) {
    const std::size_t size = std::min(piece_bytes, source.size() - done);
    std::memcpy(area->memory.mapped(), &source[done], size);
    copy_piece(*area, area->memory.buffer(), destination,
               {.dstOffset = offset_bytes + done, .size = size});
  }
}

void Staging::download(vk::Buffer source, std::uint64_t offset_bytes,
                       std::span<std::byte> destination) {
  Lease area = lease(std::min(piece_bytes, destination.size()));
  for (std::size_t done = 0; done < destination.size(); done += piece_bytes) {
    const std::size_t size = std::min(piece_bytes, destination.size() - done);
    copy_piece(*area, source, area->memory.buffer(),
               {.srcOffset = offset_bytes + done, .size = size});
    std::memcpy(&destination[done], area->memory.mapped(), size);
  }
}

}  // namespace foveal::vulkan
