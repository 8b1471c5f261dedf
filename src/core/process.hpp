// A forked child inherits its parent's objects, but not the threads that serve them. It also shares
// the parent's connection to the GPU driver, so whatever it destroyed would be gone for both.
#pragma once

#include <cstdint>

namespace foveal::core {

// Remembers the process that made it.
class Process {
 public:
  [[nodiscard]] bool is_current() const { return forks_ == count_forks(); }

 private:
  static std::uint32_t count_forks() noexcept;

  std::uint32_t forks_ = count_forks();
};

}  // namespace foveal::core
