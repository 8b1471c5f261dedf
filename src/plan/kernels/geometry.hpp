// How each attention shader lays its work out over threads, registers and shared memory.
//
// Each function takes constants that describe the operation, and adds the rest.
#pragma once

#include <algorithm>

#include "core/arithmetic.hpp"
#include "plan/kernels/tunables.hpp"

namespace foveal::plan {

inline constexpr std::uint32_t chunk_channels = 8;

// With an odd pitch, eight rows at the same column lie in eight different banks.
constexpr std::uint32_t odd_pitch(std::uint32_t vectors) { return vectors | 1U; }

// For arrays of words, which cannot be empty.
constexpr std::uint32_t word_vectors(std::uint32_t words) {
  return std::max(core::divide_up(words, 4U), 1U);
}

// prefill_tiled has this many rows for each row of a thread.
inline constexpr std::uint32_t tiled_threads_down = 16;

// The first uses the unit's lane layouts if it has them; the others need them.
Constants prefill_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                  const Tunables& tunables);
Constants prefill_matrix_tall_geometry(Constants constants, const MatrixUnit& unit,
                                       const Tunables& tunables);
Constants decode_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                 const Tunables& tunables);

Constants prefill_tiled_geometry(Constants constants, const MatrixUnit& unit,
                                 const Tunables& tunables);
Constants decode_tiled_geometry(Constants constants, const MatrixUnit& unit,
                                const Tunables& tunables);

Constants reduce_splits_geometry(std::uint32_t value_dim, const Capabilities& capabilities);

}  // namespace foveal::plan
