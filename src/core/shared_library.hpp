// Libraries that are opened at run time, so that Foveal starts without them.
#pragma once

#include <initializer_list>
#include <string>

namespace foveal::core {

using AnyFunction = void (*)();

struct Library {
  void* handle = nullptr;
  // Without a handle, what the system said of the first name. The file may well be there, but be
  // for another processor or a newer C library.
  std::string failure;
};

// The first that opens, which then stays open for good.
Library open_library(std::initializer_list<const char*> file_names);

// Null if it has none of that name.
AnyFunction find_function(void* library, const char* name);

}  // namespace foveal::core
