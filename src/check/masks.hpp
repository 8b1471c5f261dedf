// Dense masks with the structure that real ones have, and its exceptions.
#pragma once

#include <array>

#include "check/trial.hpp"

namespace foveal::check {

enum class MaskPattern : std::uint8_t {
  nearly_plain,   // A few lone elements hide their key, or add to its score.
  nearly_hidden,  // A few lone elements show theirs.
  scattered,      // Runs of any length and place, as where sequences share a cache.
  wrapped,        // A causal window over a ring.
};

inline constexpr std::array mask_patterns{MaskPattern::nearly_plain, MaskPattern::nearly_hidden,
                                          MaskPattern::scattered, MaskPattern::wrapped};

// The mask is [B, H, S, L].
void fill_mask(Trial& trial, const Tensor& mask, MaskPattern pattern);

// Places a summary, and has the device make it.
Tensor summary_of(Trial& trial, const Tensor& mask);

}  // namespace foveal::check
