// The start of a program: its constants, its bindings, and functions that reach a binding by its
// number.
#pragma once

#include <map>
#include <string>

#include "wgsl/bindings.hpp"

namespace foveal::wgsl {

using Numbers = std::map<std::string, std::uint32_t, std::less<>>;

Numbers numbers_of(const plan::Constants& constants);

std::string header_of(const plan::Pipeline& pipeline, const BindingLayout& layout);

}  // namespace foveal::wgsl
