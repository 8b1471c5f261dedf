// geometry.hpp, for the kernels without matrices. Most are laid out alike in GLSL and WGSL.
#pragma once

#include "plan/kernels/tunables.hpp"

namespace foveal::plan {

// The rows of prefill_tiled for each row of a thread.
std::uint32_t tiled_threads_down(const Tunables& tunables);

Constants prefill_tiled_geometry(Constants constants, const MatrixUnit& unit,
                                 const Tunables& tunables);
Constants decode_subgroup_geometry(Constants constants, const MatrixUnit& unit,
                                   const Tunables& tunables);
Constants decode_tiled_geometry(Constants constants, const MatrixUnit& unit,
                                const Tunables& tunables);
Constants wgsl_decode_tiled_geometry(Constants constants, const MatrixUnit& unit,
                                     const Tunables& tunables);

}  // namespace foveal::plan
