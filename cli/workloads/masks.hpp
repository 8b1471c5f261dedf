// A workload's visible keys, written out as key ranges or as a mask.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "workloads/signature.hpp"

namespace foveal::cli {

std::vector<std::int32_t> key_ranges_of(const Workload& workload);

// For the mask of its signature. `lists` are its index lists, if it has any.
std::vector<std::byte> mask_of(const Workload& workload, std::span<const std::int32_t> lists);

}  // namespace foveal::cli
