#include "vulkan/buffer.hpp"

#include <utility>

#include "vulkan/errors.hpp"

namespace foveal::vulkan {

Buffer::Buffer(std::shared_ptr<Context> context, std::uint64_t size_bytes)
    : context_(std::move(context)),
      size_bytes_(size_bytes),
      memory_(std::in_place, context_->allocator, MemoryUse::tensors, size_bytes),
      handle_(memory_->buffer()),  // NOLINT(*-unchecked-optional-access): just made.
      address_(context_->device.getBufferAddress({.buffer = handle_})) {}

Buffer::Buffer(std::shared_ptr<Context> context, vk::Buffer borrowed, std::uint64_t size_bytes)
    : context_(std::move(context)),
      size_bytes_(size_bytes),
      handle_(borrowed),
      address_(context_->device.getBufferAddress({.buffer = handle_})) {}

void Buffer::write(std::uint64_t offset_bytes, std::span<const std::byte> source) {
  translating_errors("write a buffer",
                     [&] { context_->staging.upload(source, handle_, offset_bytes); });
}

void Buffer::read(std::uint64_t offset_bytes, std::span<std::byte> destination) const {
  translating_errors("read a buffer",
                     [&] { context_->staging.download(handle_, offset_bytes, destination); });
}

void Buffer::copy_from(const core::Buffer& source, std::span<const core::CopyRegion> regions) {
  std::vector<vk::BufferCopy> copies;
  for (const auto& [source_offset, destination_offset, size] : regions) {
    if (size != 0) copies.push_back({source_offset, destination_offset, size});
  }
  if (copies.empty()) return;
  translating_errors("copy between buffers", [&] {
    context_->staging.copy_on_device(dynamic_cast<const Buffer&>(source).handle_, handle_, copies);
  });
}

}  // namespace foveal::vulkan
