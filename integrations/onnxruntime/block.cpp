#include "block.hpp"

#include <algorithm>

namespace foveal::ort {

void Block::write(std::size_t offset_bytes, std::span<const std::byte> source) {
  const std::scoped_lock lock(mutex_);
  if (!device_) {
    std::ranges::copy(source, waiting_from(offset_bytes).begin());
    return;
  }
  settle_on(device_);
  buffer_.write(source.data(), source.size(), offset_bytes);
}

void Block::read(std::size_t offset_bytes, std::span<std::byte> destination) {
  const std::scoped_lock lock(mutex_);
  if (!device_) {
    std::ranges::copy(waiting_from(offset_bytes).first(destination.size()), destination.begin());
    return;
  }
  settle_on(device_);
  buffer_.read(destination.data(), destination.size(), offset_bytes);
}

const Buffer& Block::buffer_on(const SharedDevice& device) {
  const std::scoped_lock lock(mutex_);
  if (device_ && device_ != device) {
    refuse_argument("a tensor is on " + name_of(*device_) + ", but this session runs on " +
                    name_of(*device));
  }
  settle_on(device);
  return buffer_;
}

void Block::settle_on(const SharedDevice& device) {
  if (buffer_.handle() != nullptr) return;
  Buffer buffer = device->create_buffer(size_bytes_);
  if (!waiting_.empty()) buffer.write(waiting_.data(), waiting_.size());
  waiting_ = std::vector<std::byte>();
  buffer_ = std::move(buffer);
  device_ = device;
}

std::span<std::byte> Block::waiting_from(std::size_t offset_bytes) {
  waiting_.resize(size_bytes_);
  return std::span(waiting_).subspan(offset_bytes);
}

}  // namespace foveal::ort
