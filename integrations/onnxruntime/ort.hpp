// ONNX Runtime's C API, with exceptions on this side of the boundary and statuses on the other.
#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <foveal/foveal.hpp>
#include <memory>
#include <string>

namespace foveal::ort {

// The first with kernel registries. Asking for no more lets one build serve all later releases.
constexpr std::uint32_t api_version = 24;
static_assert(ORT_API_VERSION >= api_version);

constexpr const char* provider_name = "FovealExecutionProvider";

// False if that release is too old. Nothing below works before this has succeeded.
bool connect(const OrtApiBase& base, const OrtLogger* default_logger);
const OrtApi& api();
const OrtEpApi& ep_api();

void check(OrtStatus* status);
[[noreturn]] void refuse_argument(const std::string& message);

// Without a logger, the message goes to the environment's.
void log(OrtLoggingLevel level, const std::string& message, const OrtLogger* logger = nullptr);

OrtStatus* status_of_exception() noexcept;

template <class Body>
OrtStatus* guarded(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return status_of_exception();
  }
}

// Calls a function whose last argument receives the result.
template <class Result, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

template <class Object>
using Owned = std::unique_ptr<Object, void(ORT_API_CALL*)(Object*)>;

template <class Object, class Function, class... Arguments>
Owned<Object> own(void(ORT_API_CALL* release)(Object*), Function create, Arguments... arguments) {
  return {get<Object*>(create, arguments...), release};
}

}  // namespace foveal::ort
