// How far a result in host memory is from the reference.
#pragma once

#include "reference/reference.hpp"

namespace foveal::check {

// Both are infinite for a NaN, and for anything but the exact result of a row without keys.
struct RowError {
  double values = 0;  // As docs/reference/operations.md defines it.
  double lse = 0;     // Relative to the log-sum-exp, or to 1 if that is larger.
};

// `row` is [sequence, head, token, 0], with one of the sequence's own tokens. `value_scale` is the
// standard deviation of V.
RowError row_error(reference::Attention& attention, const core::Axes& row, double value_scale = 1);
RowError row_error(const core::Merge& merge, const core::Axes& row, double value_scale = 1);

}  // namespace foveal::check
