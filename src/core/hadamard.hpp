#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <tuple>
#include <utility>

namespace foveal::core {

// Rotates each run of so many channels, which is a power of two or 0. It is its own inverse.
template <class Real>
void hadamard_rotate(std::span<Real> row, std::size_t run) {
  if (run == 0) return;
  for (std::size_t distance = 1; distance < run; distance *= 2) {
    for (std::size_t first = 0; first < row.size(); first += 2 * distance) {
      for (std::size_t at = first; at < first + distance; ++at)
        std::tie(row[at], row[at + distance]) =
            std::pair(row[at] + row[at + distance], row[at] - row[at + distance]);
    }
  }
  const Real factor = 1 / std::sqrt(static_cast<Real>(run));
  for (Real& value : row) value *= factor;
}

}  // namespace foveal::core
