// The lengths of a batch, which are never trusted.
#pragma once

#include <cstdint>
#include <span>

#include "core/batch.hpp"
#include "cpu/executor.hpp"

namespace foveal::cpu {

struct TokenSpan {
  std::int64_t first = 0;  // On the token axis of the call's rows.
  std::int64_t count = 0;

  [[nodiscard]] std::int64_t end() const { return first + count; }
};

// A sequence's number, clamped. It is `absent` if there is no tensor.
struct Bounds {
  std::int64_t least, most, absent;
};
std::int64_t clamped_number(Executor& executor, const core::Tensor& numbers, std::int64_t sequence,
                            Bounds bounds, foveal_fault fault);

// The spans rise and never overlap, so no two threads write one row: a sequence whose starts are
// bad has no tokens.
void read_packed_spans(Executor& executor, const core::Batch& batch,
                       std::int64_t most_sequence_tokens, std::span<TokenSpan> spans);

}  // namespace foveal::cpu
