#include "check/compare.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace foveal::check {
namespace {

double relative(double difference, double unit) {
  if (difference == 0) return 0;
  return std::isnan(difference / unit) ? std::numeric_limits<double>::infinity()
                                       : difference / unit;
}

template <class Operation>
RowError measure(const Operation& operation, core::Axes index, const reference::Row& expected,
                 double value_scale) {
  RowError error;
  const double lse = operation.lse ? operation.lse.host_element(index) : expected.lse;
  if (lse != expected.lse && !(std::isnan(lse) && std::isnan(expected.lse))) {
    error.lse = relative(std::abs(lse - expected.lse), std::max(1.0, std::abs(expected.lse)));
  }
  double squares = 0;
  for (const double value : expected.values) {
    // Rounded to f32's range: under a large sink the right value can be too small for any output.
    const double storable = std::abs(value) < std::numeric_limits<float>::denorm_min() ? 0 : value;
    const double found = operation.out.host_element(index);
    // Whether an infinity stays one or becomes NaN depends on the order of the sums.
    if (std::isfinite(value) || std::isfinite(found)) squares += std::pow(found - storable, 2);
    ++index[core::channel_axis];
  }
  error.values =
      relative(std::sqrt(squares), std::max(expected.norm, value_scale * expected.noise_norm));
  return error;
}

}  // namespace

RowError row_error(reference::Attention& attention, const core::Axes& row, double value_scale) {
  const core::Attend& attend = attention.operation();
  const auto [sequence, head, token, channel] = row;
  return measure(attend, attend.batch.row_index(sequence, head, token),
                 attention.compute_row(sequence, head, token), value_scale);
}

RowError row_error(const core::Merge& merge, const core::Axes& row, double value_scale) {
  return measure(merge, row, reference::compute_row(merge, row), value_scale);
}

}  // namespace foveal::check
