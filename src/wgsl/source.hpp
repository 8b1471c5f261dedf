// Puts a program's text together from the embedded files.
#pragma once

#include <string>

#include "wgsl/bindings.hpp"

namespace foveal::wgsl {

const char* name_of(plan::Shader shader);

std::string source_of(const plan::Pipeline& pipeline, const BindingLayout& layout);

// A whole program, with one storage buffer of 16 bytes.
std::string rate_probe_source();

}  // namespace foveal::wgsl
