// Rewrites a module so that it computes as another GPU does.
#pragma once

#include "vulkan/spirv.hpp"

namespace foveal::vulkan {

// Conversions to f16 round towards zero.
spirv::Words with_truncation(std::span<const std::uint32_t> code);

// Subnormal f16 numbers are read as zero.
spirv::Words with_flushing(std::span<const std::uint32_t> code);

// Each dot product of packed f16 becomes two multiplications and additions in f32.
spirv::Words with_plain_dot2(std::span<const std::uint32_t> code);

}  // namespace foveal::vulkan
