#include "reference/reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace foveal::reference {
namespace {

using core::Axes;
using core::Tensor;

constexpr double hidden = -std::numeric_limits<double>::infinity();

std::vector<double> row_of(const Tensor& tensor, const Axes& row) {
  std::vector<double> values(static_cast<std::size_t>(tensor.shape[core::channel_axis]));
  const std::byte* address = tensor.host_address(row);
  const std::int64_t step = tensor.stride_bytes(core::channel_axis);
  for (std::size_t channel = 0; channel < values.size(); ++channel) {
    values[channel] =
        core::load_element(address + static_cast<std::int64_t>(channel) * step, tensor.dtype);
  }
  return values;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

std::int64_t number_or(const Tensor& tensor, const Axes& row, std::int64_t otherwise) {
  return tensor ? static_cast<std::int64_t>(tensor.host_element(row)) : otherwise;
}

double lowest_finite(foveal_dtype dtype) {
  if (dtype == FOVEAL_DTYPE_F16) return -65504;
  return dtype == FOVEAL_DTYPE_BF16 ? -0x1.fep127 : std::numeric_limits<float>::lowest();
}

double mask_addend(const Tensor& mask, const Axes& index) {
  if (!mask) return 0;
  const double value = mask.host_element(index);
  if (mask.dtype == FOVEAL_DTYPE_BOOL) return value != 0 ? 0 : hidden;
  return value <= lowest_finite(mask.dtype) ? hidden : value;
}

// The softmax of `scores` and `sink`, applied to the rows that `values_of` gives for each score.
template <class ValuesOf>
Row weigh(const std::vector<double>& scores, double sink, std::int64_t channels,
          ValuesOf values_of) {
  Row row{.values = std::vector<double>(static_cast<std::size_t>(channels)), .lse = hidden};
  const double largest = std::accumulate(scores.begin(), scores.end(), sink,
                                         [](double a, double b) { return std::max(a, b); });
  if (largest == hidden) return row;
  double denominator = std::exp(sink - largest);
  for (const double score : scores) denominator += std::exp(score - largest);
  row.lse = largest + std::log(denominator);

  double squared_weights = 0;
  for (std::size_t index = 0; index < scores.size(); ++index) {
    if (scores[index] == hidden) continue;
    const double weight = std::exp(scores[index] - largest) / denominator;
    squared_weights += weight * weight;
    const std::vector<double> values = values_of(index);
    for (std::size_t channel = 0; channel < values.size(); ++channel)
      row.values[channel] += weight * values[channel];
  }
  const auto effective_channels = static_cast<double>(std::max<std::int64_t>(channels, 32));
  row.norm = std::sqrt(dot(row.values, row.values));
  row.noise_norm = std::sqrt(effective_channels * squared_weights);
  return row;
}

double tolerance_of(foveal_dtype dtype) {
  if (dtype == FOVEAL_DTYPE_F32) return 2e-5;
  return dtype == FOVEAL_DTYPE_BF16 ? 1e-2 : 2e-3;
}

}  // namespace

Row compute_row(const core::Attend& attend, const Axes& row) {
  const std::int64_t entry = row[core::entry_axis];
  const std::int64_t head = row[core::head_axis];
  const std::int64_t token = row[core::token_axis];
  const std::int64_t kv_head = head / attend.group_size();
  const std::int64_t kv_length = number_or(attend.kv_lengths, row, attend.kv_length());
  const std::int64_t q_length = number_or(attend.q_lengths, row, attend.q_length());
  const std::int64_t position =
      token +
      number_or(attend.query_offsets, row, attend.query_offset.value_or(kv_length - q_length));
  const bool is_padding = token >= q_length;

  const std::vector<double> query = row_of(attend.q, row);
  std::vector<double> scores(static_cast<std::size_t>(is_padding ? 0 : kv_length), hidden);
  for (std::int64_t key = 0; key < std::ssize(scores); ++key) {
    const double addend = mask_addend(attend.mask, {entry, head, token, key});
    if (addend == hidden || (attend.causal && key > position)) continue;
    if (attend.window != 0 && key <= position - attend.window) continue;
    double score = attend.scale * dot(query, row_of(attend.k, {entry, kv_head, key, 0}));
    if (attend.softcap != 0) score = attend.softcap * std::tanh(score / attend.softcap);
    if (attend.alibi_slopes)
      score -=
          attend.alibi_slopes.host_element(row) * static_cast<double>(std::abs(position - key));
    scores[static_cast<std::size_t>(key)] = score + addend;
  }

  const double sink = attend.sinks && !is_padding ? attend.sinks.host_element(row) : hidden;
  Row result = weigh(scores, sink, attend.value_dim(), [&](std::size_t key) {
    return row_of(attend.v, {entry, kv_head, static_cast<std::int64_t>(key), 0});
  });
  if (!is_padding && attend.gate) {
    std::ranges::transform(result.values, row_of(attend.gate, row), result.values.begin(),
                           [](double value, double gate) { return value / (1 + std::exp(-gate)); });
  }
  return result;
}

Row compute_row(const core::Merge& merge, const Axes& row) {
  std::vector<double> lses(merge.parts.size());
  std::ranges::transform(merge.parts, lses.begin(),
                         [&](const core::Merge::Part& part) { return part.lse.host_element(row); });
  return weigh(lses, hidden, merge.out.shape[core::channel_axis],
               [&](std::size_t part) { return row_of(merge.parts[part].values, row); });
}

double tolerance(const core::Attend& attend) {
  const double coarsest = std::max(
      {tolerance_of(attend.q.dtype), tolerance_of(attend.k.dtype), tolerance_of(attend.out.dtype),
       tolerance_of(attend.round_cache_to_f16 ? FOVEAL_DTYPE_F16 : FOVEAL_DTYPE_F32)});
  return attend.head_dim() < 32 ? 2 * coarsest : coarsest;
}

double tolerance(const core::Merge& merge) { return tolerance_of(merge.out.dtype); }

}  // namespace foveal::reference
