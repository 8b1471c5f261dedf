#include "webgpu/buffer.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "webgpu/readback.hpp"

namespace foveal::webgpu {
namespace {

// WebGPU copies nothing smaller.
constexpr std::uint64_t word_bytes = 4;
// Long copies go a piece at a time, so that they need little memory themselves.
constexpr std::uint64_t piece_bytes = std::uint64_t{16} << 20U;

}  // namespace

Buffer::Buffer(std::shared_ptr<Context> context, std::uint64_t size_bytes, WGPUBufferUsage usage)
    : context_(std::move(context)),
      handle_(context_->create_buffer(std::max(core::round_up(size_bytes, word_bytes), size_bytes),
                                      usage | copy_usages)),
      size_bytes_(size_bytes) {}

Buffer::Buffer(std::shared_ptr<Context> context, Owned<WGPUBufferImpl> adopted)
    : context_(std::move(context)),
      handle_(std::move(adopted)),
      size_bytes_(context_->api.BufferGetSize(handle())) {
  require_usage(WGPUBufferUsage_Storage, "Storage");
  core::require(size_bytes_ % word_bytes == 0,
                "the WGPUBuffer has {} bytes, which is no multiple of 4", size_bytes_);
}

void Buffer::require_usage(WGPUBufferUsage usage, const char* name) const {
  core::require((context_->api.BufferGetUsage(handle()) & usage) == usage,
                "the WGPUBuffer lacks the usage {}", name);
}

void Buffer::write_words(std::uint64_t offset_bytes, std::span<const std::byte> source) {
  for (std::size_t done = 0; done < source.size(); done += piece_bytes) {
    context_->run("write a buffer", [&](WGPUCommandEncoder /*encoder*/) {
      context_->api.QueueWriteBuffer(context_->queue(), handle(), offset_bytes + done,
                                     &source[done],
                                     std::min<std::uint64_t>(piece_bytes, source.size() - done));
    });
  }
}

void Buffer::write(std::uint64_t offset_bytes, std::span<const std::byte> source) {
  require_usage(copy_usages, "CopySrc or CopyDst");
  while (!source.empty()) {
    const std::uint64_t in_word = offset_bytes % word_bytes;
    std::size_t size = source.size() - source.size() % word_bytes;
    if (in_word == 0 && size != 0) {
      write_words(offset_bytes, source.first(size));
    } else {
      const std::scoped_lock lock(word_mutex_);
      std::array<std::byte, word_bytes> word{};
      size = std::min<std::uint64_t>(word_bytes - in_word, source.size());
      read(offset_bytes - in_word, word);
      std::memcpy(&word.at(in_word), source.data(), size);
      write_words(offset_bytes - in_word, word);
    }
    offset_bytes += size;
    source = source.subspan(size);
  }
}

void Buffer::read(std::uint64_t offset_bytes, std::span<std::byte> destination) const {
  require_usage(WGPUBufferUsage_CopySrc, "CopySrc");
  const std::uint64_t in_word = offset_bytes % word_bytes;
  for (std::size_t done = 0; done < destination.size(); done += piece_bytes) {
    const std::size_t size = std::min<std::uint64_t>(piece_bytes, destination.size() - done);
    const std::uint64_t copied_bytes = core::round_up(in_word + size, word_bytes);
    Readback staging(*context_, copied_bytes);
    const auto submission = context_->submit("read a buffer", [&](WGPUCommandEncoder encoder) {
      context_->api.CommandEncoderCopyBufferToBuffer(
          encoder, handle(), offset_bytes - in_word + done, staging.handle(), 0, copied_bytes);
    });
    std::memcpy(&destination[done], staging.map(submission) + in_word, size);
  }
}

void copy_regions(const std::shared_ptr<Context>& context, std::span<const core::Copy> copies) {
  // WebGPU does not copy within a buffer, so everything passes through another.
  const Buffer between(context, piece_bytes);
  const auto copy_words = [&](WGPUCommandEncoder encoder, const core::Copy& copy,
                              const core::Copy::Region& region) {
    for (std::uint64_t done = 0; done < region.size_bytes; done += piece_bytes) {
      const std::uint64_t size = std::min(piece_bytes, region.size_bytes - done);
      context->api.CommandEncoderCopyBufferToBuffer(
          encoder, dynamic_cast<const Buffer&>(*copy.source).handle(),
          region.source_offset_bytes + done, between.handle(), 0, size);
      context->api.CommandEncoderCopyBufferToBuffer(
          encoder, between.handle(), 0, dynamic_cast<const Buffer&>(*copy.destination).handle(),
          region.destination_offset_bytes + done, size);
    }
  };
  // In one submission, a failure cannot leave the copies half done.
  context->run("copy between buffers", [&](WGPUCommandEncoder encoder) {
    for (const core::Copy& copy : copies) {
      for (const core::Copy::Region& region : copy.regions) copy_words(encoder, copy, region);
    }
  });
}

}  // namespace foveal::webgpu
