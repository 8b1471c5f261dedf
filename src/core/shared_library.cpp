#include "core/shared_library.hpp"

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace foveal::core {

void* open_library(std::initializer_list<const char*> file_names) {
  for (const char* name : file_names) {
#ifdef _WIN32
    if (void* library = LoadLibraryA(name)) return library;
#else
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
#endif
  }
  return nullptr;
}

AnyFunction find_function(void* library, const char* name) {
#ifdef _WIN32
  return reinterpret_cast<AnyFunction>(GetProcAddress(static_cast<HMODULE>(library), name));
#else
  return reinterpret_cast<AnyFunction>(dlsym(library, name));
#endif
}

}  // namespace foveal::core
