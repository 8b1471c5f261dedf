// The keys that a query's position lets it see.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/limits.hpp"

namespace foveal::core {

struct KeyRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  [[nodiscard]] bool contains(std::int64_t key) const { return begin <= key && key < end; }
  // Its size is never negative, whatever this range is.
  [[nodiscard]] KeyRange within(KeyRange bounds) const {
    const std::int64_t last = std::clamp(end, bounds.begin, bounds.end);
    return {std::clamp(begin, bounds.begin, last), last};
  }
  // The smallest range with the keys of both.
  [[nodiscard]] KeyRange hull(KeyRange other) const {
    if (size() == 0 || other.size() == 0) return size() == 0 ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

// A query at position p sees the keys from p - left to p + right. Causality is a right of zero.
struct Window {
  // No query is this far from a key.
  static constexpr std::int64_t unbounded = 2 * max_length + 1;

  std::int64_t left = unbounded;
  std::int64_t right = unbounded;

  // For `causal` with a window of so many keys, the query's own included. Zero is no window.
  static Window of(bool causal, std::int64_t keys) {
    return {keys != 0 ? std::min(keys, unbounded) - 1 : unbounded, causal ? 0 : unbounded};
  }

  // Those that any of `queries` neighbouring queries sees, from the one at `position` on.
  [[nodiscard]] KeyRange keys(std::int64_t kv_length, std::int64_t position,
                              std::int64_t queries = 1) const {
    return KeyRange{position - left, position + queries + right}.within({0, kv_length});
  }
  // The same, wherever they are.
  [[nodiscard]] std::int64_t most_keys(std::int64_t kv_length, std::int64_t queries) const {
    return std::min(kv_length, left + queries + right);
  }
};

}  // namespace foveal::core
