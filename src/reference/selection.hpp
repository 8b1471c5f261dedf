// The reference of `pool`, `score`, `top_k` and `select`.
#pragma once

#include <vector>

#include "core/operation.hpp"

namespace foveal::reference {

std::vector<double> pooled_row(const core::Pool& pool, std::int64_t sequence, std::int64_t block);

struct Scores {
  std::vector<double> values;  // Of the blocks that the query sees.
  std::vector<double> errors;  // The most that each may be off by.
};

// Computed, or for `top_k` read.
Scores scores_of(const core::Select& select, std::int64_t sequence, std::int64_t token);

// A query's list, with its padding, if it has these scores.
std::vector<std::int64_t> list_of(const core::Select& select, const std::vector<double>& scores,
                                  std::int64_t seen_tokens);

}  // namespace foveal::reference
