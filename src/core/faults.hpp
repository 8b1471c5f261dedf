#pragma once

#include <cstdint>
#include <string>

namespace foveal::core {

// The foveal_fault bits of a status word, in words.
std::string describe_faults(std::uint32_t faults);

}  // namespace foveal::core
