#include "webgpu/api.hpp"

#include "core/error.hpp"

namespace foveal::webgpu {
namespace {

constexpr std::uint32_t needed_version = 27;

// Major versions share their functions' names but not their structs, so a call into another one
// ends the process. An engine's find_function need not know the two names here.
void check_wgpu_version(const FindFunction& find) {
  const auto ask = reinterpret_cast<decltype(&wgpuGetVersion)>(find("wgpuGetVersion"));
  const std::uint32_t version = ask != nullptr ? ask() : 0;
  const auto part = [&](std::uint32_t index) { return version >> (24 - 8 * index) & 0xffU; };
  if (version != 0 && part(0) != needed_version) {
    core::fail(FOVEAL_ERROR_NO_DEVICE, "wgpu-native is version {}.{}.{}.{}, but {} is needed",
               part(0), part(1), part(2), part(3), needed_version);
  }
  // A build from source says 0. Later versions have this function in place of push constants.
  if (version == 0 && find("wgpuComputePassEncoderSetImmediates") != nullptr) {
    core::fail(
        FOVEAL_ERROR_NO_DEVICE,
        "wgpu-native states no version, and has the functions of 28 or later, but {} is needed",
        needed_version);
  }
}

}  // namespace

Api api_from(const FindFunction& find) {
  check_wgpu_version(find);
  const auto required = [&](const char* name) {
    const core::AnyFunction function = find(name);
    if (function == nullptr)
      core::fail(FOVEAL_ERROR_NO_DEVICE, "the WebGPU library has no {}; wgpu-native {} is needed",
                 name, needed_version);
    return function;
  };
  Api api;
#define FUNCTION(name) api.name = reinterpret_cast<decltype(api.name)>(required("wgpu" #name));
#include "webgpu/functions.inc"
#undef FUNCTION
  return api;
}

const Api& load_api() {
#ifdef _WIN32
  static const core::Library library = core::open_library({"wgpu_native.dll"});
#elif defined(__APPLE__)
  static const core::Library library = core::open_library({"libwgpu_native.dylib"});
#else
  static const core::Library library = core::open_library({"libwgpu_native.so"});
#endif
  if (library.handle == nullptr) {
    core::fail(FOVEAL_ERROR_NO_DEVICE, "wgpu-native is not installed, or it does not load: {}",
               library.failure);
  }
  static const Api api =
      api_from([](const char* name) { return core::find_function(library.handle, name); });
  return api;
}

}  // namespace foveal::webgpu
