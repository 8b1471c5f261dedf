#pragma once

#include <memory>
#include <optional>

#include "core/buffer.hpp"
#include "vulkan/context.hpp"

namespace foveal::vulkan {

class Buffer final : public core::Buffer {
 public:
  Buffer(std::shared_ptr<Context> context, std::uint64_t size_bytes);
  Buffer(std::shared_ptr<Context> context, vk::Buffer borrowed, std::uint64_t size_bytes);

  [[nodiscard]] std::uint64_t size_bytes() const override { return size_bytes_; }
  void write(std::uint64_t offset_bytes, std::span<const std::byte> source) override;
  void read(std::uint64_t offset_bytes, std::span<std::byte> destination) const override;

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] vk::Buffer handle() const { return handle_; }
  [[nodiscard]] vk::DeviceAddress address() const { return address_; }

 private:
  std::shared_ptr<Context> context_;
  std::uint64_t size_bytes_;
  std::optional<Allocation> memory_;  // Unless the buffer is a host's.
  vk::Buffer handle_;
  vk::DeviceAddress address_;
};

}  // namespace foveal::vulkan
