#pragma once

#include "core/buffer.hpp"
#include "core/error.hpp"

namespace foveal::web {

// A GPUBuffer, of which C++ knows only the size and the number that JavaScript gave it.
class ForeignBuffer final : public core::Buffer {
 public:
  ForeignBuffer(std::uint32_t number, std::uint64_t size_bytes)
      : number_(number), size_bytes_(size_bytes) {}

  [[nodiscard]] std::uint32_t number() const { return number_; }
  [[nodiscard]] std::uint64_t size_bytes() const override { return size_bytes_; }
  void write(std::uint64_t /*offset_bytes*/, std::span<const std::byte> /*source*/) override {
    leave_to_javascript();
  }
  void read(std::uint64_t /*offset_bytes*/, std::span<std::byte> /*destination*/) const override {
    leave_to_javascript();
  }

  [[noreturn]] static void leave_to_javascript() {
    core::fail(FOVEAL_ERROR_INTERNAL, "only JavaScript can reach the GPU");
  }

 private:
  std::uint32_t number_;
  std::uint64_t size_bytes_;
};

}  // namespace foveal::web
