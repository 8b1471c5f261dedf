#include "reference/reference.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <set>
#include <tuple>

#include "core/quantized_rows.hpp"

namespace foveal::reference {
namespace {

using core::Axes;
using core::Tensor;

constexpr double hidden = -std::numeric_limits<double>::infinity();

double lowest_finite(foveal_dtype dtype) {
  if (dtype == FOVEAL_DTYPE_F16) return -65504;
  return dtype == FOVEAL_DTYPE_BF16 ? -0x1.fep127 : std::numeric_limits<float>::lowest();
}

double mask_addend(const core::Attend& attend, const Axes& index) {
  const Tensor& mask = attend.mask.values;
  if (!mask) return 0;
  const double value =
      mask.host_element({index[0] % mask.shape[0], index[1] % mask.shape[1], index[2], index[3]});
  if (mask.dtype == FOVEAL_DTYPE_BOOL) return value != 0 ? 0 : hidden;
  if (value == hidden || (value == lowest_finite(mask.dtype) && !attend.mask.adds_lowest_value))
    return hidden;
  return attend.mask_factors ? value * nan_unless_finite(attend.mask_factors.host_element(index))
                             : value;
}

bool is_in_range(const core::Attend& attend, const Axes& row, std::int64_t position,
                 std::int64_t key) {
  if (key - position > attend.window.right || position - key > attend.window.left) return false;
  if (!attend.key_ranges) return true;
  const auto bound = [&](std::int64_t side) {
    return attend.key_ranges.host_integer({row[0], 0, row[2], side});
  };
  return bound(0) <= key && key < bound(1);
}

// Whether a sparse call lets a query see a key.
std::function<bool(std::int64_t)> listed_keys(const core::Attend& attend, const Axes& row,
                                              std::int64_t position) {
  const std::int64_t head = row[core::head_axis];
  if (attend.indices) {
    const std::vector<double> list =
        row_of(attend.indices, {row[0], head / attend.group_size(), row[2], 0});
    return [keys = std::set(list.begin(), list.end())](std::int64_t key) {
      return keys.contains(static_cast<double>(key));
    };
  }
  const core::Blocks& blocks = attend.blocks;
  if (!blocks) return [](std::int64_t) { return true; };
  std::set<std::int64_t> columns;
  if (position >= 0) {
    for (const std::int64_t column : blocks.listed(head % blocks.layouts(), position / blocks.size))
      columns.insert(column);
  }
  return [columns, size = blocks.size](std::int64_t key) { return columns.contains(key / size); };
}

// The softmax of `scores` and `sink`, applied to the rows that `values_of` gives for each score.
template <class ValuesOf>
Row weigh(const std::vector<double>& scores, double sink, std::int64_t channels,
          ValuesOf values_of) {
  Row row{.values = std::vector<double>(static_cast<std::size_t>(channels)), .lse = hidden};
  const double largest =
      std::accumulate(scores.begin(), scores.end(), sink,
                      [](double a, double b) { return a < b || std::isnan(b) ? b : a; });
  if (largest == hidden) return row;
  std::vector<double> powers(scores.size());
  std::ranges::transform(scores, powers.begin(),
                         [&](double score) { return std::exp(score - largest); });
  const double denominator =
      std::accumulate(powers.begin(), powers.end(), std::exp(sink - largest));
  row.lse = largest + std::log(denominator);
  if (std::isnan(denominator)) std::ranges::fill(row.values, denominator);

  double squared_weights = 0;
  for (std::size_t index = 0; index < scores.size(); ++index) {
    if (scores[index] == hidden) continue;
    const double weight = powers[index] / denominator;
    squared_weights += weight * weight;
    const std::vector<double>& values = values_of(index);
    for (std::size_t channel = 0; channel < values.size(); ++channel)
      row.values[channel] += weight * values[channel];
  }
  const auto effective_channels = static_cast<double>(std::max<std::int64_t>(channels, 32));
  for (const double value : row.values) row.norm += std::isfinite(value) ? value * value : 0;
  row.norm = std::sqrt(row.norm);
  row.noise_norm = std::sqrt(effective_channels * squared_weights);
  return row;
}

}  // namespace

std::vector<double> row_of(const Tensor& tensor, const Axes& row) {
  std::vector<double> values(static_cast<std::size_t>(tensor.shape[core::channel_axis]));
  core::load_elements(tensor.host_address(row), tensor.stride_bytes(core::channel_axis),
                      tensor.dtype, values);
  return values;
}

double nan_unless_finite(double value) {
  return std::isfinite(value) ? value : std::numeric_limits<double>::quiet_NaN();
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

const std::vector<double>& Attention::decoded(DecodedRows& kept, const Tensor& rows,
                                              const Tensor& scales, std::int64_t position) const {
  if (!keeps_rows_) kept.clear();
  const auto [found, is_new] = kept.try_emplace(position);
  if (is_new)
    found->second =
        core::decoded_row(rows, scales, attend_.cache.index_of(sequence_, kv_head_, position));
  return found->second;
}

Row Attention::compute_row(std::int64_t sequence, std::int64_t head, std::int64_t token) {
  const core::Attend& attend = attend_;
  const core::Cache& cache = attend.cache;
  keeps_rows_ = sequence == sequence_ && head / attend.group_size() == kv_head_;
  if (!keeps_rows_) keys_ = values_ = DecodedRows();
  sequence_ = sequence;
  kv_head_ = head / attend.group_size();
  const Axes row = attend.batch.row_index(sequence, head, token);
  const core::SequenceLengths lengths = attend.batch.lengths_of(sequence);
  const std::int64_t kv_length = lengths.kv_length.value_or(attend.kv_length);
  const std::int64_t position =
      token + (attend.query_offsets ? attend.query_offsets.host_integer({sequence, 0, 0, 0})
                                    : attend.query_offset.value_or(kv_length - lengths.q_length));
  const bool is_padding = token >= lengths.q_length;
  // A ring's positions may be far too many to list.
  const std::int64_t first_key =
      std::clamp<std::int64_t>(position - attend.window.left, 0, kv_length);

  const auto is_listed = listed_keys(attend, row, is_padding ? -1 : position);
  const std::vector<double> query = row_of(attend.q, row);
  std::vector<double> scores(static_cast<std::size_t>(is_padding ? 0 : kv_length - first_key),
                             hidden);
  for (std::int64_t key = first_key; key < first_key + std::ssize(scores); ++key) {
    const double addend = mask_addend(attend, {row[0], row[1], row[2], key});
    if (addend == hidden || !is_in_range(attend, row, position, key) || !is_listed(key)) continue;
    double score = attend.scale *
                   nan_unless_finite(dot(
                       query, decoded(keys_, cache.k, cache.k_scales, lengths.first_key + key)));
    if (attend.softcap != 0) score = attend.softcap * std::tanh(score / attend.softcap);
    if (attend.alibi_slopes)
      score -= nan_unless_finite(attend.alibi_slopes.host_element(row)) *
               static_cast<double>(std::abs(position - key));
    scores[static_cast<std::size_t>(key - first_key)] = score + addend;
  }

  const double sink = attend.sinks && !is_padding ? attend.sinks.host_element(row) : hidden;
  Row result = weigh(scores, sink, attend.value_dim(), [&](std::size_t place) -> const auto& {
    return decoded(values_, cache.v, cache.v_scales,
                   lengths.first_key + first_key + static_cast<std::int64_t>(place));
  });
  if (!is_padding && attend.gate) {
    std::ranges::transform(
        result.values, row_of(attend.gate, row), result.values.begin(),
        [](double value, double gate) { return value / (1 + std::exp(-nan_unless_finite(gate))); });
  }
  return result;
}

std::uint32_t summary_word(const core::SummarizeMask& call, const Axes& word) {
  const core::Attend attend{.mask = call.mask};
  const auto [sequence, head, row, column] = word;
  const std::int64_t queries = call.mask.values.shape[core::token_axis];
  std::uint32_t bits = 0;
  for (std::int64_t query = 4 * row; query < std::min(4 * row + 4, queries); ++query) {
    for (std::int64_t key = 1024 * column; key < std::min(1024 * column + 1024, call.keys());
         ++key) {
      const double addend = mask_addend(attend, {sequence, head, query, key});
      bits |= ((addend != hidden ? 1U : 0U) | (addend != 0 ? 0x10000U : 0U)) << (key / 64 % 16);
    }
  }
  return bits;
}

Row compute_row(const core::Merge& merge, const Axes& row) {
  std::vector<double> lses(merge.parts.size());
  std::ranges::transform(merge.parts, lses.begin(),
                         [&](const core::Merge::Part& part) { return part.lse.host_element(row); });
  return weigh(lses, hidden, merge.out.shape[core::channel_axis],
               [&](std::size_t part) { return row_of(merge.parts[part].values, row); });
}

std::vector<double> transformed_row(const Tensor& rows, const Axes& row, const core::RmsNorm& norm,
                                    const core::Rotary& rotary, std::int64_t position) {
  return transformed(row_of(rows, row), norm, rotary, rotary.position_at(row, position));
}

std::vector<double> transformed(std::vector<double> values, const core::RmsNorm& norm,
                                const core::Rotary& rotary,
                                const core::Rotary::Position& position) {
  if (norm.weight) {
    const double root =
        std::sqrt(dot(values, values) / static_cast<double>(values.size()) + norm.eps);
    std::ranges::transform(values, row_of(norm.weight, {}), values.begin(),
                           [&](double value, double weight) { return value * weight / root; });
  }
  if (!rotary.cos) return values;
  for (std::int64_t pair = 0; pair < rotary.pairs(); ++pair) {
    const Axes in_table{0, 0, position.at(rotary.axis_of(pair)), pair};
    const double cosine = rotary.cos.host_element(in_table);
    const double sine = rotary.sin.host_element(in_table);
    double& a = values[static_cast<std::size_t>(rotary.interleaved ? 2 * pair : pair)];
    double& b =
        values[static_cast<std::size_t>(rotary.interleaved ? 2 * pair + 1 : pair + rotary.pairs())];
    std::tie(a, b) = std::pair(a * cosine - b * sine, a * sine + b * cosine);
  }
  return values;
}

void copy_rows(const core::CopyRows& copy, const core::Cache& destination) {
  const auto slot_of = [&](const core::Cache& cache, const Axes& row,
                           std::int64_t column) -> std::optional<Axes> {
    const std::int64_t sequence = copy.moves.host_integer({row[0], 0, 0, column});
    const std::int64_t start = copy.moves.host_integer({row[0], 0, 0, column + 1});
    if (!copy.fits(cache, sequence, start)) return {};
    const Axes slot = cache.index_of(sequence, row[1], start + row[2]);
    return slot[0] >= 0 && slot[0] < cache.k.shape[0] ? std::optional(slot) : std::nullopt;
  };
  core::for_each_row({copy.move_count(), destination.heads(), copy.rows, 1}, [&](const Axes& row) {
    std::optional<Axes> from = slot_of(copy.source, row, 0);
    std::optional<Axes> to = slot_of(destination, row, 2);
    if (!from || !to) return;
    for (const auto part : core::CopyRows::parts) {
      const Tensor& rows = copy.source.*part;
      for (std::int64_t element = 0; rows && element < rows.shape.back(); ++element) {
        from->back() = to->back() = element;
        std::copy_n(rows.host_address(*from), core::size_of(rows.dtype),
                    (destination.*part).host_address(*to));
      }
    }
  });
}

double tolerance_of(foveal_dtype dtype) {
  if (dtype == FOVEAL_DTYPE_F32) return 2e-5;
  return dtype == FOVEAL_DTYPE_BF16 ? 1e-2 : 2e-3;
}

double tolerance(const core::Attend& attend) {
  const double coarsest =
      std::max({tolerance_of(attend.q.dtype), tolerance_of(attend.cache.k.dtype),
                tolerance_of(attend.cache.v.dtype), tolerance_of(attend.out.dtype),
                tolerance_of(attend.round_cache_to_f16 ? FOVEAL_DTYPE_F16 : FOVEAL_DTYPE_F32)});
  return attend.head_dim() < 32 ? 2 * coarsest : coarsest;
}

double tolerance(const core::Merge& merge) { return tolerance_of(merge.out.dtype); }

}  // namespace foveal::reference
