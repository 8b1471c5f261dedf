#include "cpu/buffer.hpp"

#include <algorithm>
#include <new>

#include "core/error.hpp"
#include "cpu/machine.hpp"

namespace foveal::cpu {
namespace {

// So that no vector straddles two lines of the cache.
constexpr std::align_val_t alignment{64};

}  // namespace

void Buffer::Free::operator()(std::byte* memory) const { ::operator delete(memory, alignment); }

Buffer::Buffer(std::shared_ptr<Executor> executor, std::uint64_t size_bytes)
    : executor_(std::move(executor)) {
  // The system may promise more than it has, and end the process once that is used.
  if (size_bytes > memory_bytes()) {
    core::fail(FOVEAL_ERROR_OUT_OF_MEMORY, "a buffer of {} bytes is past the device's limit of {}",
               size_bytes, memory_bytes());
  }
  owned_.reset(static_cast<std::byte*>(::operator new(size_bytes, alignment, std::nothrow)));
  if (!owned_) core::fail(FOVEAL_ERROR_OUT_OF_MEMORY, "there is no room for {} bytes", size_bytes);
  bytes_ = {owned_.get(), size_bytes};
  advise_large_pages(bytes_);
}

void Buffer::write(std::uint64_t offset_bytes, std::span<const std::byte> source) {
  std::ranges::copy(source, bytes_.subspan(offset_bytes).begin());
}

void Buffer::read(std::uint64_t offset_bytes, std::span<std::byte> destination) const {
  std::ranges::copy(bytes_.subspan(offset_bytes, destination.size()), destination.begin());
}

}  // namespace foveal::cpu
