#include "check/compare_append.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "check/cases.hpp"
#include "core/text.hpp"
#include "reference/reference.hpp"

namespace foveal::check {
namespace {

using core::Axes;
using core::channel_axis;

double as_stored(double value, foveal_dtype dtype) {
  std::array<std::byte, 4> bytes{};
  core::store_element(
      bytes.data(), dtype,
      dtype == f16 && std::isfinite(value) ? std::clamp(value, -65504.0, 65504.0) : value);
  return core::load_element(bytes.data(), dtype);
}

// Rounding keeps order, so whatever lies within `slack` of a value is stored between these two.
void expect_rounded(const core::Tensor& tensor, const Axes& index, double value, double slack) {
  const double found = tensor.host_element(index);
  if (std::isnan(value) ? std::isnan(found)
                        : found >= as_stored(value - slack, tensor.dtype) &&
                              found <= as_stored(value + slack, tensor.dtype))
    return;
  throw Failure(core::format("{}[{}] is {}, but must be {}", tensor.name, core::join(index, ", "),
                             found, value));
}

void expect_codes(const core::Tensor& codes, const core::Tensor& scales, Axes index,
                  std::span<const double> group, double slack) {
  constexpr double largest_code = 127;
  const auto clamped = [](double value) { return std::clamp(value, -65024.0, 65024.0); };
  Axes scale_index = index;
  scale_index[channel_axis] /= core::scale_group_channels;
  if (!std::ranges::all_of(group, [](double x) { return std::isfinite(x); })) {
    expect_rounded(scales, scale_index, not_a_number, 0);
    for (std::size_t channel = 0; channel < group.size(); ++channel, ++index[channel_axis])
      expect_rounded(codes, index, 0, 0);
    return;
  }
  const double largest =
      std::abs(std::ranges::max(group, {}, [](double x) { return std::abs(x); }));
  // The quotient is rounded to f32 on its way to f16.
  expect_rounded(scales, scale_index, clamped(largest) / largest_code,
                 (slack + clamped(largest) * 0x1p-23) / largest_code);
  const double scale = scales.host_element(scale_index);
  for (const double value : group) {
    const double exact =
        scale == 0 ? 0 : std::clamp(clamped(value) / scale, -largest_code, largest_code);
    const double found = codes.host_element(index);
    Trial::expect(std::abs(found - exact) <= 0.5001 + (scale == 0 ? 0 : slack / scale),
                  core::format("{}[{}] is {}, but must be {} rounded", codes.name,
                               core::join(index, ", "), found, exact));
    ++index[channel_axis];
  }
}

void expect_row(const core::Tensor& rows, const core::Tensor& scales, Axes index,
                std::span<const double> values, bool is_computed) {
  constexpr double f32_tolerance = 2e-6;
  double slack = 0;
  for (const double value : values)
    if (is_computed && std::isfinite(value))
      slack = std::max(slack, f32_tolerance * std::abs(value));
  const std::size_t step = scales ? std::size_t{core::scale_group_channels} : 1;
  for (std::size_t first = 0; first < values.size(); first += step) {
    index[channel_axis] = static_cast<std::int64_t>(first);
    if (scales) {
      expect_codes(rows, scales, index,
                   values.subspan(first, std::min(step, values.size() - first)), slack);
    } else {
      expect_rounded(rows, index, values[first], slack);
    }
  }
}

void accept_row(const core::Tensor& before, const core::Tensor& after, Axes index) {
  for (; after && index.back() < after.shape.back(); ++index.back()) {
    std::memcpy(before.host_address(index), after.host_address(index),
                static_cast<std::size_t>(core::size_of(after.dtype)));
  }
}

struct Token {
  std::int64_t entry, index, position;
  bool is_padding;
};

void compare_queries(const core::Append& before, const core::Append& after, const Token& token) {
  for (std::int64_t head = 0; head < before.q.shape[core::head_axis]; ++head) {
    const Axes row = before.batch.row_index(token.entry, head, token.index);
    const std::vector<double> expected =
        token.is_padding
            ? std::vector<double>(static_cast<std::size_t>(before.q.shape[channel_axis]))
            : reference::transformed_row(before.q, row, before.q_norm, before.rotary,
                                         token.position);
    expect_row(after.q_out, {}, row, expected, before.q_norm.weight || before.rotary.cos);
    accept_row(before.q_out, after.q_out, row);
  }
}

void compare_cached(const core::Append& before, const core::Append& after, const Token& token) {
  for (std::int64_t head = 0; head < before.k.shape[core::head_axis]; ++head) {
    const Axes row = before.batch.row_index(token.entry, head, token.index);
    const Axes slot = before.cache.index_of(token.entry, head, token.position);
    expect_row(
        after.cache.k, after.cache.k_scales, slot,
        reference::transformed_row(before.k, row, before.k_norm, before.rotary, token.position),
        before.k_norm.weight || before.rotary.cos);
    if (before.v) {
      expect_row(after.cache.v, after.cache.v_scales, slot,
                 reference::transformed_row(before.v, row, {}, {}, 0), false);
    }
    using core::Cache;
    for (const auto part : {&Cache::k, &Cache::v, &Cache::k_scales, &Cache::v_scales})
      accept_row(before.cache.*part, after.cache.*part, slot);
  }
}

}  // namespace

void compare_append(const core::Append& before, const core::Append& after) {
  const core::Batch& batch = before.batch;
  for (std::int64_t entry = 0; entry < batch.size; ++entry) {
    const core::EntryLengths lengths = batch.lengths_of(entry);
    for (std::int64_t index = 0; index < batch.rows_of(entry); ++index) {
      const Token token{entry, index, lengths.past() + index, index >= lengths.q_length};
      compare_queries(before, after, token);
      if (!token.is_padding) compare_cached(before, after, token);
    }
  }
}

}  // namespace foveal::check
