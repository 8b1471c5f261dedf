#pragma once

#include "core/buffer.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {

// Takes the place of the scratch until there is one, so that tensors can already lie in it.
class ScratchStandIn final : public Buffer {
 public:
  [[nodiscard]] std::uint64_t size_bytes() const override { return max_span_bytes; }
  [[nodiscard]] bool stands_for_scratch() const override { return true; }
  void write(std::uint64_t /*offset_bytes*/, std::span<const std::byte> /*source*/) override {
    refuse();
  }
  void read(std::uint64_t /*offset_bytes*/, std::span<std::byte> /*destination*/) const override {
    refuse();
  }

 private:
  static void refuse() { fail(FOVEAL_ERROR_INTERNAL, "a temporary was used before binding"); }
};

}  // namespace foveal::core
