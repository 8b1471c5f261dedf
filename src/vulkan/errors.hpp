#pragma once

#include "vulkan/api.hpp"

namespace foveal::vulkan {

// Throws a core::Error, unless the result is a success.
void check(VkResult result, const char* action);

// Runs `body`, so that no exception of Vulkan-Hpp's leaves the back end.
template <class Body>
decltype(auto) translating_errors(const char* action, Body body) {
  try {
    return body();
  } catch (const vk::SystemError& error) {
    check(static_cast<VkResult>(error.code().value()), action);
    throw;
  }
}

}  // namespace foveal::vulkan
