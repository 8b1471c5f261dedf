#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <string>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {

// foveal_tuning, validated.
struct Tuning {
  foveal_kernel kernel = FOVEAL_KERNEL_AUTO;
  std::uint32_t key_splits = 0;
  std::string tunables;
};

inline Tuning read_tuning(const foveal_tuning& given) {
  require(given.kernel >= FOVEAL_KERNEL_AUTO && given.kernel <= FOVEAL_KERNEL_PREFILL_DOT2,
          "tuning.kernel has the unknown value {}", int{given.kernel});
  require(given.key_splits <= max_key_splits, "tuning.key_splits is {}, and the limit is {}",
          given.key_splits, max_key_splits);
  return {given.kernel, given.key_splits, given.tunables != nullptr ? given.tunables : ""};
}

}  // namespace foveal::core
