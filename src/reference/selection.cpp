#include "reference/selection.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/reference.hpp"

namespace foveal::reference {

std::vector<double> pooled_row(const core::Pool& pool, std::int64_t sequence, std::int64_t block) {
  const std::int64_t first = block * pool.block_size;
  std::vector<double> mean(static_cast<std::size_t>(pool.k.shape.back()));
  for (std::int64_t position = first; position < first + pool.block_size; ++position) {
    std::ranges::transform(mean, row_of(pool.k, {sequence, 0, position % pool.capacity(), 0}),
                           mean.begin(), [&](double sum, double value) {
                             return sum + value / static_cast<double>(pool.block_size);
                           });
  }
  return transformed(mean, pool.norm, pool.rotary,
                     pool.rotary.position_at({sequence, 0, first % pool.capacity(), 0}, first));
}

Scores scores_of(const core::Select& select, std::int64_t sequence, std::int64_t token) {
  constexpr double tolerance = 2e-6;
  const auto blocks =
      static_cast<std::size_t>(select.seen_tokens(sequence, token) / select.block_size);
  Scores scores{std::vector<double>(blocks), std::vector<double>(blocks)};
  if (!select.index_q) {
    std::copy_n(row_of(select.scores, {sequence, 0, 0, 0}).begin(), blocks, scores.values.begin());
    return scores;
  }
  for (std::int64_t head = 0; head < select.heads(); ++head) {
    const core::Axes row{sequence, head, token, 0};
    const std::vector<double> query = row_of(select.index_q, row);
    const double weight = select.weights ? select.weights.host_element(row) : 1;
    const double query_squares = dot(query, query);
    for (std::size_t block = 0; block < blocks; ++block) {
      const std::vector<double> key =
          row_of(select.index_k, {sequence, 0, static_cast<std::int64_t>(block), 0});
      scores.values[block] += weight * std::max(nan_unless_finite(dot(query, key)), 0.0);
      scores.errors[block] +=
          tolerance * std::abs(weight) * std::sqrt(query_squares * dot(key, key));
    }
  }
  return scores;
}

std::vector<std::int64_t> list_of(const core::Select& select, const std::vector<double>& scores,
                                  std::int64_t seen_tokens) {
  std::vector<std::size_t> best_first(scores.size());
  std::iota(best_first.begin(), best_first.end(), 0);
  std::ranges::stable_sort(best_first, [&](std::size_t a, std::size_t b) {
    return scores[a] > scores[b] || (std::isnan(scores[b]) && !std::isnan(scores[a]));
  });

  const std::int64_t size = select.block_size;
  const std::int64_t length = select.indices.shape.back();
  std::vector<std::int64_t> list(static_cast<std::size_t>(seen_tokens % size));
  std::iota(list.begin(), list.end(), seen_tokens / size * size);
  const std::int64_t most =
      select.fill_budget ? length : std::ssize(list) + select.chosen_blocks * size;
  for (const std::size_t block : best_first) {
    for (std::int64_t token = 0; token < size && std::ssize(list) < most; ++token)
      list.push_back(static_cast<std::int64_t>(block) * size + token);
  }
  std::ranges::sort(list);
  list.resize(static_cast<std::size_t>(length), -1);
  return list;
}

}  // namespace foveal::reference
