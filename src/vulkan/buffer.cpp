#include "vulkan/buffer.hpp"

#include <utility>

#include "vulkan/errors.hpp"

namespace foveal::vulkan {

Buffer::Buffer(std::shared_ptr<Context> context, std::uint64_t size_bytes)
    : context_(std::move(context)),
      size_bytes_(size_bytes),
      memory_(context_->allocator, MemoryUse::tensors, size_bytes),
      address_(context_->device.getBufferAddress({.buffer = memory_.buffer()})) {}

void Buffer::write(std::uint64_t offset_bytes, std::span<const std::byte> source) {
  translating_errors("write a buffer",
                     [&] { context_->staging.upload(source, memory_.buffer(), offset_bytes); });
}

void Buffer::read(std::uint64_t offset_bytes, std::span<std::byte> destination) const {
  translating_errors("read a buffer", [&] {
    context_->staging.download(memory_.buffer(), offset_bytes, destination);
  });
}

}  // namespace foveal::vulkan
