// What a prepared operation fixes about the calls that can be bound to it.
#pragma once

#include <cstdint>
#include <vector>

namespace foveal::core {

struct Trait {
  // A flag that "stays true" may also be true where it was prepared as false, and likewise.
  enum Rule : std::uint8_t { same, same_flag, at_most, stays_true, stays_false };
  const char* name;
  Rule rule;
  std::int64_t value;
};

using Traits = std::vector<Trait>;

}  // namespace foveal::core
