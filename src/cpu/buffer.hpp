#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/buffer.hpp"
#include "cpu/executor.hpp"

namespace foveal::cpu {

class Buffer final : public core::Buffer {
 public:
  Buffer(std::shared_ptr<Executor> executor, std::uint64_t size_bytes);
  Buffer(std::shared_ptr<Executor> executor, std::span<std::byte> borrowed)
      : executor_(std::move(executor)), bytes_(borrowed) {}

  [[nodiscard]] std::uint64_t size_bytes() const override { return bytes_.size(); }
  void write(std::uint64_t offset_bytes, std::span<const std::byte> source) override;
  void read(std::uint64_t offset_bytes, std::span<std::byte> destination) const override;

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  [[nodiscard]] const Executor& executor() const { return *executor_; }

 private:
  struct Free {
    void operator()(std::byte* memory) const;
  };

  std::shared_ptr<Executor> executor_;
  std::unique_ptr<std::byte, Free> owned_;
  std::span<std::byte> bytes_;
};

}  // namespace foveal::cpu
