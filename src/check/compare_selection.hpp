// Holds the results of `pool`, `score`, `top_k` and `select` to the reference. Each throws Failure.
#pragma once

#include "core/operation.hpp"

namespace foveal::check {

// `before` is the same call on the memory as it was.
void compare_pool(const core::Pool& before, const core::Pool& after);

enum class Ties : std::uint8_t {
  within_error,  // Scores that rounding could reorder may be chosen either way.
  exact,         // For inputs whose scores are exact in any arithmetic.
};

// Its scores or its list, whichever is the output.
void compare_query(const core::Select& select, std::int64_t sequence, std::int64_t token,
                   Ties ties);

}  // namespace foveal::check
