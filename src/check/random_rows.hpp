// Random contents for a cache in any format.
#pragma once

#include <functional>

#include "check/random.hpp"
#include "core/formats.hpp"

namespace foveal::check {

// Each call gives the next element of K or V. With their scales they have about unit variance.
std::function<double()> random_elements(const core::CacheFormat& format, Random& random);

}  // namespace foveal::check
