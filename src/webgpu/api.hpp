// wgpu-native's functions, which are looked up at run time, and owners for its objects.
#pragma once

#include <wgpu.h>

#include <functional>
#include <memory>
#include <string_view>

#include "core/shared_library.hpp"

namespace foveal::webgpu {

struct Api {
  // NOLINTBEGIN(readability-identifier-naming,*-macro-parentheses): WebGPU's names.
#define FUNCTION(name) decltype(&wgpu##name) name = nullptr;
#include "webgpu/functions.inc"
#undef FUNCTION
  // NOLINTEND(readability-identifier-naming,*-macro-parentheses)
};

using FindFunction = std::function<core::AnyFunction(const char* name)>;

// Throws FOVEAL_ERROR_NO_DEVICE if one is missing, or if they are of another major version.
Api api_from(const FindFunction& find);
// Those of the shared library. Throws the same where there is none.
const Api& load_api();

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

template <class Object>
Owned<Object> own(Object* object, void (*release)(Object*)) {
  return {object, release};
}

inline WGPUStringView view_of(std::string_view text) { return {text.data(), text.size()}; }

inline std::string_view text_of(WGPUStringView view) {
  if (view.data == nullptr) return {};
  return view.length == WGPU_STRLEN ? view.data : std::string_view(view.data, view.length);
}

}  // namespace foveal::webgpu
