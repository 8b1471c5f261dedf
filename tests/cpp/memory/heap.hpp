// Watches operator new, and makes it fail for this program's own code, but not for a driver's.
#pragma once

#include <cstdint>
#include <functional>

namespace foveal::tests {

// Of the calling thread, libraries included.
struct HeapUse {
  std::int64_t allocations = 0;
  std::int64_t bytes = 0;
};

HeapUse heap_use_of(const std::function<void()>& body);

// Allocations in its lifetime, on its thread, are neither counted nor made to fail.
class Unwatched {
 public:
  Unwatched();
  Unwatched(const Unwatched&) = delete;
  Unwatched& operator=(const Unwatched&) = delete;
  ~Unwatched();
};

// Not yet freed, on any thread.
std::int64_t live_bytes();
// The same of malloc, which includes the drivers'.
std::int64_t process_heap_bytes();

// So many allocations of this thread succeed, and then one fails. It is below 0 after that.
std::int64_t& allocations_before_failure();

}  // namespace foveal::tests
