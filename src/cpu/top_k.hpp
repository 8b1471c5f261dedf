// The best blocks of one row of scores, as a list of their tokens. Exact, in memory of a fixed
// size.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/select.hpp"
#include "cpu/simd.hpp"

namespace foveal::cpu {

// For a query that sees so many tokens. The list is a row of `call.indices`.
void list_best(const Simd& simd, const core::Select& call, const core::Tensor& scores,
               const core::Axes& scores_row, std::int64_t seen_tokens, const core::Axes& list_row);

}  // namespace foveal::cpu
