#include "webgpu/api.hpp"

#include "core/error.hpp"

namespace foveal::webgpu {

Api api_from(const std::function<core::AnyFunction(const char* name)>& find) {
  const auto required = [&](const char* name) {
    const core::AnyFunction function = find(name);
    if (function == nullptr)
      core::fail(FOVEAL_ERROR_NO_DEVICE, "the WebGPU library has no {}; wgpu-native 27 is needed",
                 name);
    return function;
  };
  Api api;
#define FUNCTION(name) api.name = reinterpret_cast<decltype(api.name)>(required("wgpu" #name));
#include "webgpu/functions.inc"
#undef FUNCTION
  return api;
}

const Api& load_api() {
  static void* const library =
      core::open_library({"libwgpu_native.so", "libwgpu_native.dylib", "wgpu_native.dll"});
  if (library == nullptr) core::fail(FOVEAL_ERROR_NO_DEVICE, "wgpu-native is not installed");
  static const Api api =
      api_from([](const char* name) { return core::find_function(library, name); });
  return api;
}

}  // namespace foveal::webgpu
