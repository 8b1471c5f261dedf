#pragma once

#include <cstddef>
#include <mutex>
#include <span>
#include <vector>

#include "devices.hpp"

namespace foveal::ort {

// One allocation of ONNX Runtime's. Its buffer is made on first use, where a failure can be
// reported. The environment's allocator knows no device, so its blocks wait in host memory for the
// first session that reads them.
class Block {
 public:
  Block(SharedDevice device, std::size_t size_bytes)
      : size_bytes_(size_bytes), device_(std::move(device)) {}

  [[nodiscard]] std::size_t size_bytes() const { return size_bytes_; }
  void write(std::size_t offset_bytes, std::span<const std::byte> source);
  void read(std::size_t offset_bytes, std::span<std::byte> destination);
  // Valid while this block lives.
  const Buffer& buffer_on(const SharedDevice& device);

 private:
  void settle_on(const SharedDevice& device);
  std::span<std::byte> waiting_from(std::size_t offset_bytes);

  std::size_t size_bytes_;
  std::mutex mutex_;
  SharedDevice device_;
  Buffer buffer_;
  std::vector<std::byte> waiting_;
};

}  // namespace foveal::ort
