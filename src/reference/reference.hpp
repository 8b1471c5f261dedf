// What each operation computes, in float64, a row at a time, on tensors in host memory. It is slow
// and obvious on purpose, and shares no arithmetic with the kernels.
#pragma once

#include <vector>

#include "core/operation.hpp"

namespace foveal::reference {

struct Row {
  std::vector<double> values;
  double lse = 0;
  // An error is measured against the larger of these two, both taken before the gate.
  double norm = 0;
  double noise_norm = 0;  // What the weights would make of values of unit variance.
};

// `row` is [entry, head, token, 0].
Row compute_row(const core::Attend& attend, const core::Axes& row);
Row compute_row(const core::Merge& merge, const core::Axes& row);

// The largest error that a row may have, relative to that norm.
double tolerance(const core::Attend& attend);
double tolerance(const core::Merge& merge);

}  // namespace foveal::reference
