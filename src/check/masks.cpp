#include "check/masks.hpp"

#include <set>

#include "check/cases.hpp"
#include "core/arithmetic.hpp"

namespace foveal::check {
namespace {

// Half of them lie at the edge of a summary's block.
std::set<Index> lone_elements(Random& random, const Tensor& mask) {
  std::set<Index> lone;
  for (int count = 0; count < 8; ++count) {
    Index index{};
    for (std::size_t axis = 0; axis < index.size(); ++axis)
      index[axis] = random.between(0, mask.shape[axis] - 1);
    if (random.one_in(2))
      index.back() = std::max<std::int64_t>(index.back() / 64 * 64 - random.between(0, 1), 0);
    lone.insert(index);
  }
  return lone;
}

// Each run of keys belongs to one of four sequences.
std::vector<std::int64_t> owners_of_keys(Random& random, std::int64_t keys) {
  std::vector<std::int64_t> owners;
  while (std::ssize(owners) < keys) {
    const auto run = static_cast<std::size_t>(random.between(1, random.pick({8, 300})));
    owners.insert(owners.end(), run, random.between(0, 3));
  }
  return owners;
}

}  // namespace

void fill_mask(Trial& trial, const Tensor& mask, MaskPattern pattern) {
  Random& random = trial.random();
  const bool is_boolean = mask.dtype == FOVEAL_DTYPE_BOOL;
  const double plain = is_boolean ? 1 : 0;
  const double hidden = is_boolean ? 0 : minus_infinity;
  const std::int64_t keys = mask.shape[core::channel_axis];
  const std::set<Index> lone = lone_elements(random, mask);
  const std::vector<std::int64_t> owners = owners_of_keys(random, keys);
  const std::int64_t window = random.between(1, keys);
  const std::int64_t newest = random.between(0, window - 1);
  trial.arena().fill(mask, [&](const Index& index) {
    const auto [sequence, head, query, key] = index;
    switch (pattern) {
      case MaskPattern::nearly_plain:
        // So large that a lone key changes the result of a long row.
        if (!lone.contains(index)) return plain;
        return is_boolean ? hidden : 6.0;
      case MaskPattern::nearly_hidden: return lone.contains(index) ? plain : hidden;
      case MaskPattern::scattered:
        return owners[static_cast<std::size_t>(key)] == (sequence + head + query / 19) % 4 ? plain
                                                                                           : hidden;
      case MaskPattern::wrapped: break;
    }
    return (newest + query + keys - key) % keys < window ? plain : hidden;
  });
}

Tensor summary_of(Trial& trial, const Tensor& mask) {
  const Shape shape{mask.shape[0], mask.shape[1],
                    core::divide_up(mask.shape[2], core::summary_queries),
                    core::divide_up(mask.shape[3], core::summary_keys)};
  const Tensor summary = trial.arena().place(FOVEAL_DTYPE_I32, shape, token_major);
  trial.run(SummarizeMask{.mask = mask, .summary = summary});
  return summary;
}

}  // namespace foveal::check
