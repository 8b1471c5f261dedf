// What becomes of a row's sum of weighted values.
#pragma once

#include "cpu/row_tiles.hpp"
#include "cpu/softmax_state.hpp"

namespace foveal::cpu {

// Adds the sink, divides, applies the gate, and stores the row and its log-sum-exp.
void finish_row(const Simd& simd, const core::Attend& call, const Sequence& sequence,
                std::int64_t position, const core::Axes& index, PartialRow row);

// Zeros and -inf, for the queries past a sequence's length.
void store_padding(const Simd& simd, const core::Attend& call, const Sequence& sequence,
                   std::int64_t head);

}  // namespace foveal::cpu
