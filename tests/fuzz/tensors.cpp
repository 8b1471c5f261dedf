#include "tensors.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "core/dtype.hpp"
#include "core/limits.hpp"

namespace foveal::fuzz {
namespace {

constexpr double most_real_bytes = 1 << 18;

// In bytes from the element whose indices are all 0, and as doubles, which cannot overflow.
struct Extent {
  double before = 0;
  double after = 0;
  double elements = 1;
};

Extent extent_of(const Tensor& tensor) {
  const auto element_bytes = static_cast<double>(core::size_of(tensor.dtype));
  const std::uint32_t rank = std::min<std::uint32_t>(tensor.rank, FOVEAL_MAX_RANK);
  const bool is_dense = (tensor.flags & FOVEAL_TENSOR_EXACT_STRIDES) == 0 &&
                        std::ranges::all_of(std::span(tensor.strides).first(rank),
                                            [](std::int64_t stride) { return stride == 0; });
  Extent extent{.after = element_bytes};
  for (std::uint32_t axis = rank; axis-- > 0;) {
    const double size = std::max(static_cast<double>(tensor.shape[axis]), 1.0);
    const double stride = is_dense ? extent.elements : static_cast<double>(tensor.strides[axis]);
    (stride < 0 ? extent.before : extent.after) += std::abs(stride) * (size - 1) * element_bytes;
    extent.elements *= size;
  }
  return extent;
}

}  // namespace

const Device& cpu() {
  static const Device device({.name = "cpu", .cpu_threads = 1});
  return device;
}

std::int64_t Tensors::size(std::int64_t lowest, std::int64_t highest) {
  if (memory_ == Memory::real || !choices_.one_in(8)) return choices_.between(lowest, highest);
  // Small enough for the targets' own products of two.
  return std::clamp<std::int64_t>(choices_.extreme(), 0, core::max_length + 1);
}

foveal_dtype Tensors::float_dtype() {
  return choices_.pick({FOVEAL_DTYPE_F32, FOVEAL_DTYPE_F16, FOVEAL_DTYPE_BF16});
}

Tensor Tensors::make(foveal_dtype dtype, const Shape& shape, const Numbers& numbers) {
  Tensor made = tensor(dtype, shape);
  if (!made_.empty() && choices_.one_in(128))
    return made_[static_cast<std::size_t>(choices_.between(0, std::ssize(made_) - 1))];
  if (!numbers && choices_.one_in(4)) lay_out(made);
  if (choices_.one_in(64)) spoil(made);
  if (memory_ == Memory::real && core::is_known(made.dtype) && made.dtype != FOVEAL_DTYPE_NONE)
    give_memory(made, numbers);
  return made_.emplace_back(made);
}

Tensor Tensors::integers(const Shape& shape, std::int64_t lowest, std::int64_t highest,
                         foveal_dtype dtype) {
  return make(dtype, shape, [=, this](std::int64_t) { return choices_.between(lowest, highest); });
}

// Any order of the axes' ends, with gaps and reversals.
void Tensors::lay_out(Tensor& tensor) {
  if (extent_of(tensor).elements > static_cast<double>(core::max_span_bytes) / 1024) return;
  const bool is_transposed = choices_.one_in(4);
  std::int64_t stride = 1;
  for (std::uint32_t step = 0; step < tensor.rank; ++step) {
    const std::uint32_t axis = is_transposed ? step : tensor.rank - 1 - step;
    tensor.strides[axis] = choices_.one_in(4) ? -stride : stride;
    stride = stride * std::max<std::int64_t>(tensor.shape[axis], 1) + choices_.pick({0, 0, 1, 8});
  }
}

void Tensors::spoil(Tensor& tensor) {
  const std::int64_t axis = choices_.between(0, FOVEAL_MAX_RANK - 1);
  switch (choices_.between(0, 8)) {
    case 0: tensor.shape[axis] = choices_.between(-1, 9); break;
    case 1: tensor.shape[axis] = choices_.extreme(); break;
    case 2: tensor.strides[axis] = choices_.between(-9, 9); break;
    case 3: tensor.strides[axis] = choices_.extreme(); break;
    case 4: tensor.offset_bytes = static_cast<std::uint64_t>(choices_.extreme()); break;
    case 5: tensor.dtype = static_cast<foveal_dtype>(choices_.between(-1, 8)); break;
    case 6: tensor.rank = static_cast<std::uint32_t>(choices_.between(-1, 5)); break;
    case 7: tensor.flags = static_cast<std::uint32_t>(choices_.between(1, 4)); break;
    default: tensor.reserved[axis] = 1;
  }
}

std::vector<std::byte> Tensors::contents(foveal_dtype dtype, std::size_t size_bytes,
                                         const Numbers& numbers) {
  std::vector<std::byte> bytes(size_bytes);
  const auto element_bytes = static_cast<std::size_t>(core::size_of(dtype));
  if (!numbers) {
    // Without its top bit of exponent, a float is finite and below 2.
    const unsigned mask = choices_.one_in(4) ? 0xffU : 0xbfU;
    std::minstd_rand noise(choices_.byte());
    // Repeating a short run is far quicker under the fuzzer's instruments.
    const std::size_t run = std::min<std::size_t>(size_bytes, 251);
    for (std::byte& byte : std::span(bytes).first(run))
      byte = static_cast<std::byte>(noise() & mask);
    for (std::size_t at = run; at < size_bytes; at += run)
      std::memcpy(&bytes[at], bytes.data(), std::min(run, size_bytes - at));
    return bytes;
  }
  const auto store = [&](std::int64_t place, std::int64_t number) {
    std::memcpy(&bytes[static_cast<std::size_t>(place) * element_bytes], &number, element_bytes);
  };
  const auto count = static_cast<std::int64_t>(size_bytes / element_bytes);
  for (std::int64_t place = 0; place < count; ++place) store(place, numbers(place));
  while (count != 0 && choices_.one_in(8)) {
    const std::int64_t place = choices_.between(0, count - 1);
    store(place, choices_.one_in(2) ? choices_.extreme() : choices_.between(-2, 200));
  }
  return bytes;
}

void Tensors::give_memory(Tensor& tensor, const Numbers& numbers) {
  const Extent extent = extent_of(tensor);
  // A huge axis without a stride is valid, but would take hours.
  if (extent.elements > most_real_bytes) tensor.shape[0] = -1;
  const bool fits = extent.before + extent.after <= most_real_bytes && tensor.offset_bytes == 0;
  auto size_bytes = static_cast<std::size_t>(fits ? extent.before + extent.after : 64);
  if (fits) tensor.offset_bytes = static_cast<std::uint64_t>(extent.before);
  std::vector<std::byte> bytes = contents(tensor.dtype, size_bytes, numbers);
  if (fits && !choices_.one_in(3)) {
    tensor.host = blocks_.emplace_back(std::move(bytes)).data();
    return;
  }
  if (choices_.one_in(128)) --size_bytes;
  const Buffer& buffer = buffers_.emplace_back(cpu().create_buffer(size_bytes));
  buffer.write(bytes.data(), size_bytes);
  tensor.buffer = buffer.handle();
}

}  // namespace foveal::fuzz
