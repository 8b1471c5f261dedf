#include "heap.hpp"

#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>

// NOLINTBEGIN(*-reserved-identifier,*-identifier-naming): the linker's ends of the program's code.
extern "C" const char __executable_start, __etext;
// NOLINTEND(*-reserved-identifier,*-identifier-naming)

// NOLINTBEGIN(*-no-malloc,*-new-delete-overloads,*-inconsistent-declaration-parameter-name)
namespace foveal::tests {
namespace {

thread_local HeapUse heap_use;
thread_local int unwatched_depth = 0;
std::atomic<std::int64_t> watched_bytes = 0;

// Ends a watched block. In front of it, it would break libraries that mix new and free.
struct Trailer {
  const void* owner;
  std::int64_t size_bytes;
};

void* trailer_of(void* memory) {
  return static_cast<char*>(memory) + malloc_usable_size(memory) - sizeof(Trailer);
}

void* allocate(std::size_t size_bytes, std::align_val_t alignment, const void* caller) noexcept {
  const bool is_watched =
      unwatched_depth == 0 && caller >= &__executable_start && caller < &__etext;
  if (is_watched && allocations_before_failure()-- == 0) return nullptr;
  void* memory = memalign(static_cast<std::size_t>(alignment), size_bytes + sizeof(Trailer));
  if (memory == nullptr) return nullptr;
  const Trailer trailer{is_watched ? memory : nullptr, static_cast<std::int64_t>(size_bytes)};
  std::memcpy(trailer_of(memory), &trailer, sizeof trailer);
  if (is_watched) watched_bytes += trailer.size_bytes;
  if (unwatched_depth == 0)
    heap_use = {heap_use.allocations + 1, heap_use.bytes + trailer.size_bytes};
  return memory;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

void release(void* memory) noexcept {
  if (memory == nullptr) return;
  Trailer trailer{};
  std::memcpy(&trailer, trailer_of(memory), sizeof trailer);
  if (trailer.owner == memory) watched_bytes -= trailer.size_bytes;
  std::free(memory);
}

}  // namespace

HeapUse heap_use_of(const std::function<void()>& body) {
  heap_use = {};
  body();
  return heap_use;
}

Unwatched::Unwatched() { ++unwatched_depth; }
Unwatched::~Unwatched() { --unwatched_depth; }

std::int64_t live_bytes() { return watched_bytes; }

std::int64_t process_heap_bytes() {
  const auto heap = mallinfo();
  return std::int64_t{heap.uordblks} + heap.hblkhd;
}

std::int64_t& allocations_before_failure() {
  thread_local std::int64_t count = -1;
  return count;
}

}  // namespace foveal::tests

using foveal::tests::allocate;
using foveal::tests::or_throw;
using foveal::tests::release;

[[gnu::noinline]] void* operator new(std::size_t size_bytes) {
  return or_throw(allocate(size_bytes, std::align_val_t{16}, __builtin_return_address(0)));
}
[[gnu::noinline]] void* operator new(std::size_t size_bytes, std::align_val_t alignment) {
  return or_throw(allocate(size_bytes, alignment, __builtin_return_address(0)));
}
[[gnu::noinline]] void* operator new(std::size_t size_bytes, std::align_val_t alignment,
                                     const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size_bytes, alignment, __builtin_return_address(0));
}

void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*size_bytes*/) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*size_bytes*/,
                     std::align_val_t /*alignment*/) noexcept {
  release(memory);
}
// NOLINTEND(*-no-malloc,*-new-delete-overloads,*-inconsistent-declaration-parameter-name)
