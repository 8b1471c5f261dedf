// Which operands a call needs, and what keeps a kernel from running it on a device.
#pragma once

#include <optional>
#include <string>

#include "plan/kernels/variants.hpp"

namespace foveal::plan {

foveal_dtype operands_for(const core::Attend& attend, const Capabilities& capabilities);
const std::optional<MatrixUnit>& unit_for(foveal_dtype operands, const Capabilities& capabilities);
// Whether K's scales have to be kept out of the operands.
bool scales_products(const core::Attend& attend, foveal_dtype operands);

// Each is empty if nothing stands in the way.
std::string matrix_obstacle(const Variant& variant, const core::Attend& attend,
                            const Capabilities& capabilities);
std::string dot2_obstacle(const core::Attend& attend, const Capabilities& capabilities);
// The threads that shuffle among themselves have to be in one subgroup.
std::string subgroup_obstacle(const Constants& constants, const Capabilities& capabilities);

}  // namespace foveal::plan
