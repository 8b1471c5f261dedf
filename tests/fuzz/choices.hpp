// An input, read as a row of choices. Zeros, which also follow its end, give the plainest valid
// call. Arguments are evaluated in no fixed order, so no call may make a choice in two of them.
#pragma once

#include <foveal/foveal.h>

#include <initializer_list>
#include <iterator>
#include <string>

#include "targets.hpp"

namespace foveal::fuzz {

class Choices {
 public:
  explicit Choices(Input input) : rest_(input) {}

  [[nodiscard]] Input rest() const { return rest_; }
  std::uint8_t byte();
  // Both ends are included.
  std::int64_t between(std::int64_t lowest, std::int64_t highest);
  bool one_in(int count) { return byte() % count == count - 1; }
  template <class Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }

  // At or beside a power of two, of either sign: where limits are, and where sums overflow.
  std::int64_t extreme();
  // Now and then, something else in the place of `usual`.
  std::int64_t mostly(std::int64_t usual);
  float mostly_real(float usual);

 private:
  Input rest_;
};

// Now and then, with some bytes removed, added or changed.
std::string damaged(Choices& choices, std::string text);

void expect(bool holds, const std::string& promise);
// False for a refusal. Any other failure is a fault.
bool accepted(foveal_status status);

}  // namespace foveal::fuzz
