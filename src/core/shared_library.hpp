// Libraries that are opened at run time, so that Foveal starts without them.
#pragma once

#include <initializer_list>

namespace foveal::core {

using AnyFunction = void (*)();

// The first that opens, which then stays open for good; or null.
void* open_library(std::initializer_list<const char*> file_names);

// Null if it has none of that name.
AnyFunction find_function(void* library, const char* name);

}  // namespace foveal::core
