// Removes the code that a pipeline's specialization constants rule out.
//
// A module holds every format, key pattern and option, and a pipeline runs a fifth of it or less.
// Drivers drop the rest too, but late: NVIDIA's takes up to four times as long over the whole
// module.
#pragma once

#include "vulkan/spirv.hpp"

namespace foveal::vulkan {

// `code` has one function. The constants are those of ids 0 on, and the pipeline still needs them.
spirv::Words without_dead_branches(std::span<const std::uint32_t> code,
                                   std::span<const std::uint32_t> constants);

}  // namespace foveal::vulkan
