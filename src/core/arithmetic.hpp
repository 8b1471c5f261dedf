#pragma once

namespace foveal::core {

template <class Integer>
constexpr Integer divide_up(Integer dividend, Integer divisor) {
  return (dividend + divisor - 1) / divisor;
}

template <class Integer>
constexpr Integer round_up(Integer value, Integer multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace foveal::core
