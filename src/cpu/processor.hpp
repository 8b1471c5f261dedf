// What the processor says of itself. With this, Highway's headers need no compiled library.
#pragma once

#include <cstdint>
#include <string>

namespace foveal::cpu {

std::string processor_name();
// Highway's bits for the instruction sets that can run here.
std::int64_t supported_targets();

}  // namespace foveal::cpu
