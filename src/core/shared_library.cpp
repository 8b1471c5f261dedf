#include "core/shared_library.hpp"

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace foveal::core {

Library open_library(std::initializer_list<const char*> file_names) {
  std::string failure;
  for (const char* name : file_names) {
#ifdef _WIN32
    if (void* handle = LoadLibraryA(name)) return {handle};
    const char* cause = nullptr;
#else
    if (void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return {handle};
    const char* cause = dlerror();
#endif
    if (failure.empty()) failure = cause != nullptr ? cause : "no file was found";
  }
  return {.failure = failure};
}

AnyFunction find_function(void* library, const char* name) {
#ifdef _WIN32
  return reinterpret_cast<AnyFunction>(GetProcAddress(static_cast<HMODULE>(library), name));
#else
  return reinterpret_cast<AnyFunction>(dlsym(library, name));
#endif
}

}  // namespace foveal::core
