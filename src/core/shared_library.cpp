#include "core/shared_library.hpp"

#ifdef _WIN32
#include <windows.h>

#include <system_error>
#else
#include <dlfcn.h>
#endif

namespace foveal::core {

Library open_library(std::initializer_list<const char*> file_names) {
  std::string failure;
  for (const char* name : file_names) {
#ifdef _WIN32
    // Those folders leave out the current one, where anyone may have put a file.
    if (void* handle = LoadLibraryExA(name, nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS))
      return {handle};
    const std::string cause = std::system_category().message(static_cast<int>(GetLastError()));
    if (failure.empty()) failure = name + (": " + cause);
#else
    if (void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return {handle};
    const char* cause = dlerror();
    if (failure.empty()) failure = cause != nullptr ? cause : "no file was found";
#endif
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
