// Integers derived on the device, for layers whose lengths or positions are not quite the kernels'.
#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor.hpp"
#include "core/traits.hpp"

namespace foveal::core {

inline constexpr std::size_t max_counts = 6;

// It has no struct in the C ABI.
struct Recount {
  struct Range {
    std::int64_t least = 0;
    std::int64_t most = 0;
  };
  // out[sequence, token] = clamp(source[sequence, token] + addend + token * step, kept). A source
  // outside `valid` gives -1, which the kernel that reads it refuses and reports.
  struct Count {
    Tensor source;  // i32 or i64
    Tensor out;     // i32
    Range valid;
    std::int64_t addend = 0;
    std::int64_t step = 0;
    Range kept;
  };
  std::vector<Count> counts;

  template <class Self>
  static auto tensors(Self& self) {
    std::vector<decltype(&self.counts.front().out)> all;
    for (auto& count : self.counts) all.insert(all.end(), {&count.source, &count.out});
    return all;
  }
  [[nodiscard]] Traits traits() const {
    return {{"the number of derived inputs", Trait::same, std::ssize(counts)}};
  }
};

}  // namespace foveal::core
