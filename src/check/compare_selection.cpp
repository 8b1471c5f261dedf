#include "check/compare_selection.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "check/trial.hpp"
#include "reference/reference.hpp"
#include "reference/selection.hpp"

namespace foveal::check {
namespace {

void compare_scores(const std::vector<double>& found, const reference::Scores& expected,
                    const std::string& query) {
  for (std::size_t block = 0; block < found.size(); ++block) {
    const bool is_seen = block < expected.values.size();
    const double wanted = is_seen ? expected.values[block] : -HUGE_VAL;
    const auto is_near = [&] {
      return std::isfinite(wanted) ? std::abs(found[block] - wanted) <= expected.errors[block]
                                   : !std::isfinite(found[block]);
    };
    if (is_seen ? is_near() : found[block] == wanted) continue;
    throw Failure(
        core::format("{} scores block {} as {}, not {}", query, block, found[block], wanted));
  }
}

// Gives the benefit of the doubt to the blocks that the list has whole, and takes it from those
// that it lacks. If the list is a fair choice, it is then the reference's.
void settle_near_ties(reference::Scores& scores, const std::vector<double>& list,
                      std::int64_t block_size) {
  std::vector<std::int64_t> tokens(scores.values.size());
  for (const double index : list) {
    const auto block = static_cast<std::size_t>(static_cast<std::int64_t>(index) / block_size);
    if (index >= 0 && block < tokens.size()) ++tokens[block];
  }
  for (std::size_t block = 0; block < tokens.size(); ++block) {
    if (tokens[block] == block_size) scores.values[block] += scores.errors[block];
    if (tokens[block] == 0) scores.values[block] -= scores.errors[block];
  }
}

}  // namespace

void compare_pool(const core::Pool& before, const core::Pool& after) {
  core::for_each_row(after.out.shape, [&](const core::Axes& row) {
    const auto [sequence, head, block, channel] = row;
    const auto [begin, end] = after.completed_blocks(sequence);
    std::vector<double> found = reference::row_of(after.out, row);
    if (block < begin || block >= end) {
      const std::vector<double> held = reference::row_of(before.out, row);
      Trial::expect(
          std::memcmp(found.data(), held.data(), found.size() * sizeof(double)) == 0,
          core::format("block {} of sequence {} is not new, but was written", block, sequence));
      return;
    }
    std::vector<double> expected = reference::pooled_row(after, sequence, block);
    for (std::size_t at = 0; at < found.size(); ++at) {
      if (!std::isfinite(found[at]) && !std::isfinite(expected[at])) found[at] = expected[at] = 0;
      found[at] -= expected[at];
    }
    const double error = std::sqrt(reference::dot(found, found));
    const double norm = std::sqrt(reference::dot(expected, expected));
    Trial::expect(
        std::isfinite(norm) && error <= reference::tolerance_of(after.out.dtype) * norm,
        core::format("block {} of sequence {} is off by {:.3g}", block, sequence, error / norm));
  });
}

void compare_query(const core::Select& select, std::int64_t sequence, std::int64_t token,
                   Ties ties) {
  const core::Axes row{sequence, 0, token, 0};
  const std::string query = core::format("token {} of sequence {}", token, sequence);
  reference::Scores scores = reference::scores_of(select, sequence, token);
  if (!select.indices) {
    compare_scores(reference::row_of(select.scores, row), scores, query);
    return;
  }
  const std::vector<double> found = reference::row_of(select.indices, row);
  if (ties == Ties::within_error) settle_near_ties(scores, found, select.block_size);
  const std::vector<std::int64_t> expected =
      reference::list_of(select, scores.values, select.seen_tokens(sequence, token));
  for (std::size_t place = 0; place < found.size(); ++place) {
    if (static_cast<std::int64_t>(found[place]) == expected[place]) continue;
    throw Failure(core::format("{} lists {} in place {}, not {}", query, found[place], place,
                               expected[place]));
  }
}

}  // namespace foveal::check
