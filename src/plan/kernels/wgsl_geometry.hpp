// geometry.hpp, for WGSL's matrix kernel.
#pragma once

#include "plan/kernels/tunables.hpp"

namespace foveal::plan {

Constants wgsl_prefill_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                       const Tunables& tunables);
Constants wgsl_decode_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                      const Tunables& tunables);

}  // namespace foveal::plan
