// Tensors that are mostly what a call needs, and now and then spoilt in one respect.
#pragma once

#include <cstddef>
#include <deque>
#include <foveal/foveal.hpp>
#include <functional>
#include <vector>

#include "choices.hpp"

namespace foveal::fuzz {

// On one thread, so that an input always takes the same path.
const Device& cpu();

enum class Memory : std::uint8_t { none, real };

// Gives the integer at each place, in the order of memory.
using Numbers = std::function<std::int64_t(std::int64_t place)>;

// Each tensor has a heap block of its exact size, as host memory or as a buffer. Foveal has to
// trust the extent of host memory, so only a buffer is ever too small.
class Tensors {
 public:
  Tensors(Choices& choices, Memory memory) : choices_(choices), memory_(memory) {}

  // The length of an axis. Without memory it can be huge.
  std::int64_t size(std::int64_t lowest, std::int64_t highest);
  foveal_dtype float_dtype();

  Tensor make(foveal_dtype dtype, const Shape& shape, const Numbers& numbers = {});
  Tensor floats(const Shape& shape) { return make(float_dtype(), shape); }
  Tensor integers(const Shape& shape, std::int64_t lowest, std::int64_t highest,
                  foveal_dtype dtype = FOVEAL_DTYPE_I32);
  // An optional tensor.
  Tensor maybe(const Tensor& tensor) { return choices_.one_in(3) ? tensor : Tensor{}; }

  [[nodiscard]] const std::deque<std::vector<std::byte>>& host_memory() const { return blocks_; }

 private:
  void lay_out(Tensor& tensor);
  void spoil(Tensor& tensor);
  std::vector<std::byte> contents(foveal_dtype dtype, std::size_t size_bytes,
                                  const Numbers& numbers);
  void give_memory(Tensor& tensor, const Numbers& numbers);

  Choices& choices_;
  Memory memory_;
  std::vector<Tensor> made_;
  std::deque<std::vector<std::byte>> blocks_;
  std::vector<Buffer> buffers_;
};

}  // namespace foveal::fuzz
