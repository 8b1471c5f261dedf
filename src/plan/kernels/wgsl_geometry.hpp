// geometry.hpp, for the kernels in wgsl/shaders.
#pragma once

#include "plan/kernels/tunables.hpp"

namespace foveal::plan {

// The numbers that a kernel's threads pass around one at a time.
inline constexpr std::uint32_t wgsl_common_vectors = 6;

// The rows of prefill_tiled for each row of a thread.
std::uint32_t wgsl_threads_down(const Tunables& tunables);

Constants wgsl_prefill_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                       const Tunables& tunables);
Constants wgsl_decode_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                      const Tunables& tunables);
Constants wgsl_prefill_tiled_geometry(Constants constants, const MatrixUnit& unit,
                                      const Tunables& tunables);
Constants wgsl_decode_tiled_geometry(Constants constants, const MatrixUnit& unit,
                                     const Tunables& tunables);
Constants wgsl_decode_subgroup_geometry(Constants constants, const MatrixUnit& unit,
                                        const Tunables& tunables);

}  // namespace foveal::plan
