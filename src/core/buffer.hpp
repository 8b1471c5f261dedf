#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/process.hpp"

namespace foveal::core {

// Memory on a device. Its start is aligned to at least 16 bytes, unless it is borrowed for one
// call.
class Buffer {
 public:
  virtual ~Buffer() = default;
  [[nodiscard]] virtual std::uint64_t size_bytes() const = 0;
  // Whether it only stands for the scratch, in a signature.
  [[nodiscard]] virtual bool stands_for_scratch() const { return false; }
  // The caller has checked the range.
  virtual void write(std::uint64_t offset_bytes, std::span<const std::byte> source) = 0;
  virtual void read(std::uint64_t offset_bytes, std::span<std::byte> destination) const = 0;

  std::atomic<bool> has_lost_its_handle = false;  // By foveal_release_buffer.
};

}  // namespace foveal::core

struct foveal_buffer {  // NOLINT(readability-identifier-naming): the C ABI's name.
  std::shared_ptr<foveal::core::Buffer> object;
  foveal::core::Process process;
};
