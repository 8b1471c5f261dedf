#pragma once

#include <span>

#include "core/tensor.hpp"
#include "cpu/simd.hpp"

namespace foveal::cpu {

// Writes a row of K or V in its format, and may change `row`.
void store_cached(const Simd& simd, std::span<float> row, const core::Tensor& rows,
                  const core::Tensor& scales, const core::Axes& slot);

}  // namespace foveal::cpu
