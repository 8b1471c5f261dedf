// How Vulkan's matrix kernels lay their work out over threads, registers and shared memory.
//
// Each function takes constants that describe the operation, and adds the rest.
#pragma once

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "plan/kernels/tunables.hpp"

namespace foveal::plan {

inline constexpr std::uint32_t chunk_channels = 8;

inline constexpr std::uint32_t parked_work_vectors = 3;  // See shaders/parts/work.glsl.

// With an odd pitch, eight rows at the same column lie in eight different banks.
constexpr std::uint32_t odd_pitch(std::uint32_t vectors) { return vectors | 1U; }

// For arrays of words, which cannot be empty.
constexpr std::uint32_t word_vectors(std::uint32_t words) {
  return std::max(core::divide_up(words, 4U), 1U);
}

// For kernels that deal their work out in powers of two, whatever a caller asks for.
constexpr std::uint32_t power_within(std::uint32_t wanted, std::uint32_t least,
                                     std::uint32_t most) {
  return std::bit_floor(std::clamp(wanted, least, most));
}

// The first uses the unit's lane layouts if it has them; the others need them.
Constants prefill_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                  const Tunables& tunables);
Constants prefill_matrix_tall_geometry(Constants constants, const MatrixUnit& unit,
                                       const Tunables& tunables);
Constants decode_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                 const Tunables& tunables);

Constants reduce_splits_geometry(std::uint32_t value_dim, const Capabilities& capabilities);

}  // namespace foveal::plan
