// GroupQueryAttention's sliding_window_cache: the last keys, in order, from the first slot on.
//
// A step works on an ordinary cache, whose lengths leave out the keys that were evicted. That is
// the present, once the kept keys have moved to its front. If the step's queries need more keys
// than the present has room for, it is a temporary, and its end then becomes the present.
#pragma once

#include <cstdint>
#include <vector>

#include "layers/step_list.hpp"

namespace foveal::layers {

struct KeysAndValues {
  core::Tensor keys, values;
};

class WindowCache {
 public:
  struct Sequence {
    std::int64_t length;  // After the step, with the evicted keys.
    std::int64_t new_keys;
  };

  WindowCache(std::int64_t capacity, std::int64_t window, const std::vector<Sequence>& sequences,
              std::int64_t tokens);
  WindowCache(const WindowCache&) = delete;
  WindowCache& operator=(const WindowCache&) = delete;
  ~WindowCache() = default;

  // Of the cache that the step works on.
  [[nodiscard]] std::int64_t slots() const { return slots_; }
  [[nodiscard]] core::Tensor lengths() { return view(lengths_, 1); }
  // Of each token in its whole sequence.
  [[nodiscard]] core::Tensor positions() { return view(positions_, tokens_); }
  [[nodiscard]] core::Tensor& moves() { return moves_; }

  [[nodiscard]] bool evicts() const;

  // Returns the cache to work on. An absent past is the present.
  KeysAndValues add_moves_before(StepList& list, const KeysAndValues& past,
                                 const KeysAndValues& present) const;
  void add_moves_after(StepList& list, const KeysAndValues& worked_on,
                       const KeysAndValues& present) const;

 private:
  struct Run {
    std::int64_t first, count;
  };

  static core::Tensor view(std::vector<std::int32_t>& numbers, std::int64_t tokens);
  void add_move(StepList& list, std::size_t number, const KeysAndValues& source,
                const KeysAndValues* destination) const;

  std::int64_t tokens_;
  std::int64_t slots_ = 0;
  bool needs_temporary_ = false;
  std::vector<Run> runs_;  // That go to the front: each index's before the step, then after it.
  std::vector<std::int32_t> lengths_, positions_, move_numbers_;
  core::Tensor moves_;
};

}  // namespace foveal::layers
