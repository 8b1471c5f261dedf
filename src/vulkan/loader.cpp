#include "vulkan/loader.hpp"

#include "core/error.hpp"
#include "core/shared_library.hpp"
#include "vulkan/errors.hpp"

namespace foveal::vulkan {
namespace {

// 1.0 has no function to ask, and refuses an instance for 1.2 as if there were no driver. From 1.1
// on, only the driver's version matters.
void check_loader_version(PFN_vkGetInstanceProcAddr find) {
  const auto ask = reinterpret_cast<PFN_vkEnumerateInstanceVersion>(
      find(VK_NULL_HANDLE, "vkEnumerateInstanceVersion"));
  std::uint32_t version = VK_API_VERSION_1_0;
  if (ask != nullptr) check(ask(&version), "tell its loader's version");
  if (version >= VK_API_VERSION_1_1) return;
  core::fail(FOVEAL_ERROR_NO_DEVICE,
             "the Vulkan loader is version {}.{}, but 1.1 or later is needed",
             VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version));
}

}  // namespace

PFN_vkGetInstanceProcAddr load_vulkan() {
#ifdef _WIN32
  static const core::Library library = core::open_library({"vulkan-1.dll"});
#elif defined(__APPLE__)
  // macOS does not search the folders of LunarG's SDK and of Homebrew by itself.
  static const core::Library library =
      core::open_library({"libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib",
                          "/opt/homebrew/lib/libvulkan.1.dylib", "libMoltenVK.dylib"});
#else
  static const core::Library library = core::open_library({"libvulkan.so.1", "libvulkan.so"});
#endif
  if (library.handle == nullptr) {
    core::fail(FOVEAL_ERROR_NO_DEVICE, "no Vulkan loader is installed, or it does not load: {}",
               library.failure);
  }
  const auto entry = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      core::find_function(library.handle, "vkGetInstanceProcAddr"));
  if (entry == nullptr)
    core::fail(FOVEAL_ERROR_NO_DEVICE, "the Vulkan loader has no vkGetInstanceProcAddr");
  check_loader_version(entry);
  return entry;
}

}  // namespace foveal::vulkan
