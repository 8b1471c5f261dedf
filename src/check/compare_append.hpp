#pragma once

#include "core/append.hpp"

namespace foveal::check {

// Checks every row that `after` should have got from the inputs of `before`, which is the same call
// on a copy of the memory as it was. Copies those rows to `before`, so that the two memories end up
// equal unless something else was written. Throws a Failure.
void compare_append(const core::Append& before, const core::Append& after);

}  // namespace foveal::check
