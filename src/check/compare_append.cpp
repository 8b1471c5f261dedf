#include "check/compare_append.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "check/cases.hpp"
#include "core/quantized_rows.hpp"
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

void expect_quants(const core::Tensor& quants, const core::Tensor& scales, Axes index,
                   std::span<const double> group, double slack) {
  constexpr double largest_quant = 127;
  const auto clamped = [](double value) { return std::clamp(value, -65024.0, 65024.0); };
  Axes scale_index = index;
  scale_index[channel_axis] /= FOVEAL_SCALE_GROUP;
  if (!std::ranges::all_of(group, [](double x) { return std::isfinite(x); })) {
    expect_rounded(scales, scale_index, not_a_number, 0);
    for (std::size_t channel = 0; channel < group.size(); ++channel, ++index[channel_axis])
      expect_rounded(quants, index, 0, 0);
    return;
  }
  const double largest =
      std::abs(std::ranges::max(group, {}, [](double x) { return std::abs(x); }));
  // The quotient is rounded to f32 on its way to f16.
  expect_rounded(scales, scale_index, clamped(largest) / largest_quant,
                 (slack + clamped(largest) * 0x1p-23) / largest_quant);
  const double scale = scales.host_element(scale_index);
  for (const double value : group) {
    const double exact =
        scale == 0 ? 0 : std::clamp(clamped(value) / scale, -largest_quant, largest_quant);
    const double found = quants.host_element(index);
    Trial::expect(std::abs(found - exact) <= 0.5001 + (scale == 0 ? 0 : slack / scale),
                  core::format("{}[{}] is {}, but must be {} rounded", quants.name,
                               core::join(index, ", "), found, exact));
    ++index[channel_axis];
  }
}

void expect_e4m3(const core::Tensor& rows, const core::Tensor& scales, const Axes& index,
                 double value, double slack) {
  const double scale = scales ? scales.host_element({0, index[core::head_axis], 0, 0}) : 1;
  const double quotient =
      std::isfinite(value) ? std::clamp(value / scale, -448.0, 448.0) : not_a_number;
  expect_rounded(rows, index, quotient, slack != 0 ? std::min(slack / std::abs(scale), 1.0) : 0);
}

// Values that were only converted have to get the very bits of the host's encoder.
void expect_block(const core::Tensor& rows, const Axes& index, std::span<const double> values,
                  bool is_computed) {
  const core::CacheFormat& format = core::cache_format(rows.dtype);
  const std::string place = core::format("the block at {}[{}]", rows.name, core::join(index, ", "));
  if (!is_computed) {
    std::array<float, core::block_channels> floats{};
    std::ranges::transform(values, floats.begin(),
                           [](double value) { return static_cast<float>(value); });
    std::vector<std::byte> block(format.block_bytes);
    core::encode_block(format.coding, floats, block.data());
    Trial::expect(std::memcmp(block.data(), rows.host_address(index), block.size()) == 0,
                  place + " has other bits");
  }
  const std::vector<double> found =
      core::decoded_row(rows.narrowed(channel_axis, 0, format.block_bytes), {}, index);
  const bool are_finite = std::ranges::all_of(values, [](double x) { return std::isfinite(x); });
  const double scale = std::abs(core::load_element(rows.host_address(index), f16));
  const double largest =
      std::abs(std::ranges::max(found, {}, [](double x) { return std::abs(x); }));
  for (std::size_t channel = 0; channel < found.size(); ++channel) {
    const double wanted =
        std::clamp<double>(values[channel], -core::largest_quantized, core::largest_quantized);
    // One end of an even number of quants is a whole step short.
    Trial::expect(are_finite
                      ? std::abs(found[channel] - wanted) <= scale + largest * 0x1p-9 + 0x1p-17
                      : std::isnan(found[channel]),
                  core::format("{} has {} for {}", place, found[channel], wanted));
  }
}

void expect_row(const core::Tensor& rows, const core::Tensor& scales, Axes index,
                std::span<const double> values, bool is_computed) {
  constexpr double f32_tolerance = 2e-6;
  double slack = 0;
  for (const double value : values)
    if (is_computed && std::isfinite(value))
      slack = std::max(slack, f32_tolerance * std::abs(value));
  const core::CacheFormat& format = core::cache_format(rows.dtype);
  const std::size_t step = std::max(format.scale_channels, 1U);
  for (std::size_t first = 0; first < values.size(); first += step) {
    index[channel_axis] = format.row_elements(static_cast<std::int64_t>(first));
    const std::span group = values.subspan(first, std::min(step, values.size() - first));
    switch (format.scales) {
      case FOVEAL_SCALES_NONE: expect_rounded(rows, index, values[first], slack); break;
      case FOVEAL_SCALES_PER_ROW: expect_quants(rows, scales, index, group, slack); break;
      case FOVEAL_SCALES_PER_HEAD: expect_e4m3(rows, scales, index, values[first], slack); break;
      case FOVEAL_SCALES_IN_BLOCKS: expect_block(rows, index, group, is_computed);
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
  std::int64_t sequence, index, position;
  bool is_padding;
};

void compare_queries(const core::Append& before, const core::Append& after, const Token& token) {
  for (std::int64_t head = 0; head < before.q.shape[core::head_axis]; ++head) {
    const Axes row = before.batch.row_index(token.sequence, head, token.index);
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
    const Axes row = before.batch.row_index(token.sequence, head, token.index);
    const Axes slot = before.cache.index_of(token.sequence, head, token.position);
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
  for (std::int64_t sequence = 0; sequence < batch.size; ++sequence) {
    const core::SequenceLengths lengths = batch.lengths_of(sequence);
    for (std::int64_t index = 0; index < batch.rows_of(sequence); ++index) {
      const Token token{sequence, index, lengths.past() + index, index >= lengths.q_length};
      compare_queries(before, after, token);
      if (!token.is_padding) compare_cached(before, after, token);
    }
  }
}

}  // namespace foveal::check
