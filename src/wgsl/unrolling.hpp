// WGSL has no way to ask for a loop to be unrolled, so Foveal does it in the text.
#pragma once

#include <string>
#include <string_view>

#include "wgsl/header.hpp"

namespace foveal::wgsl {

// Replaces each `UNROLLED(index, count) { ... }` by copies of its body, or else by a plain loop. A
// count is made of + - * /, brackets, numbers, `numbers` and the text's own constants.
std::string with_loops_expanded(std::string_view text, const Numbers& numbers, bool unrolls);

}  // namespace foveal::wgsl
