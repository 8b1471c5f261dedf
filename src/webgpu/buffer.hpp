#pragma once

#include <memory>
#include <mutex>

#include "core/backend.hpp"
#include "webgpu/context.hpp"

namespace foveal::webgpu {

inline constexpr WGPUBufferUsage copy_usages = WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;

class Buffer final : public core::Buffer {
 public:
  Buffer(std::shared_ptr<Context> context, std::uint64_t size_bytes,
         WGPUBufferUsage usage = WGPUBufferUsage_Storage);
  Buffer(std::shared_ptr<Context> context, Owned<WGPUBufferImpl> adopted);

  [[nodiscard]] std::uint64_t size_bytes() const override { return size_bytes_; }
  void write(std::uint64_t offset_bytes, std::span<const std::byte> source) override;
  void read(std::uint64_t offset_bytes, std::span<std::byte> destination) const override;

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] WGPUBuffer handle() const { return handle_.get(); }

 private:
  void require_usage(WGPUBufferUsage usage, const char* name) const;
  void write_words(std::uint64_t offset_bytes, std::span<const std::byte> source);

  std::shared_ptr<Context> context_;
  Owned<WGPUBufferImpl> handle_;
  std::uint64_t size_bytes_;
  std::mutex word_mutex_;  // Two threads may write parts of one word.
};

// See core::Device::copy.
void copy_regions(const std::shared_ptr<Context>& context, std::span<const core::Copy> copies);

}  // namespace foveal::webgpu
