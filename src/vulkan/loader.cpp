#include "vulkan/loader.hpp"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include "core/error.hpp"

namespace foveal::vulkan {
namespace {

constexpr const char* entry_name = "vkGetInstanceProcAddr";

PFN_vkGetInstanceProcAddr find_entry() {
#ifdef _WIN32
  if (HMODULE library = LoadLibraryA("vulkan-1.dll"))
    return reinterpret_cast<PFN_vkGetInstanceProcAddr>(GetProcAddress(library, entry_name));
#else
  for (const char* name : {"libvulkan.so.1", "libvulkan.so", "libvulkan.1.dylib"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL))
      return reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, entry_name));
  }
#endif
  return nullptr;
}

}  // namespace

PFN_vkGetInstanceProcAddr load_vulkan() {
  static const PFN_vkGetInstanceProcAddr entry = find_entry();
  if (entry == nullptr) core::fail(FOVEAL_ERROR_NO_DEVICE, "no Vulkan loader is installed");
  return entry;
}

}  // namespace foveal::vulkan
