// What a prepared operation fixes about the calls that can be bound to it.
#pragma once

#include <cstdint>
#include <vector>

namespace foveal::core {

struct Trait {
  enum Rule : std::uint8_t { same, same_flag, at_most, stays_true };
  const char* name;
  Rule rule;
  std::int64_t value;
};

using Traits = std::vector<Trait>;

}  // namespace foveal::core
