#pragma once

#include <memory>

#include "core/buffer.hpp"
#include "vulkan/context.hpp"

namespace foveal::vulkan {

class Buffer final : public core::Buffer {
 public:
  Buffer(std::shared_ptr<Context> context, std::uint64_t size_bytes);

  [[nodiscard]] std::uint64_t size_bytes() const override { return size_bytes_; }
  void write(std::uint64_t offset_bytes, std::span<const std::byte> source) override;
  void read(std::uint64_t offset_bytes, std::span<std::byte> destination) const override;

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] vk::DeviceAddress address() const { return address_; }

 private:
  std::shared_ptr<Context> context_;
  std::uint64_t size_bytes_;
  Allocation memory_;
  vk::DeviceAddress address_;
};

}  // namespace foveal::vulkan
