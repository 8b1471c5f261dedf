#include "vulkan/loader.hpp"

#include "core/error.hpp"
#include "core/shared_library.hpp"

namespace foveal::vulkan {

PFN_vkGetInstanceProcAddr load_vulkan() {
  static void* const library =
      core::open_library({"libvulkan.so.1", "libvulkan.so", "libvulkan.1.dylib", "vulkan-1.dll"});
  const core::AnyFunction entry =
      library != nullptr ? core::find_function(library, "vkGetInstanceProcAddr") : nullptr;
  if (entry == nullptr) core::fail(FOVEAL_ERROR_NO_DEVICE, "no Vulkan loader is installed");
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
}

}  // namespace foveal::vulkan
