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

}  // namespace foveal::vulkan
