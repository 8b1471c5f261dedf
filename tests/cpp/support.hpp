#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <foveal/foveal.hpp>
#include <functional>
#include <string>

#include "check/trial.hpp"

namespace foveal::tests {

inline int from_environment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : otherwise;
}

// The tests that suit any back end are run once for each.
inline const char* device_name() {
  const char* name = std::getenv("FOVEAL_TEST_DEVICE");
  return name != nullptr ? name : "vulkan";
}

inline Device open_device() { return Device({.name = device_name(), .validate = true}); }

inline const Device& device() {
  // Never destroyed: at exit the validation layer's own statics would be gone first.
  static const Device* const shared = new Device(open_device());
  return *shared;
}

// Without memory.
inline Attend signature(const check::Sizes& sizes) {
  const auto [batch, q_heads, kv_heads, q_length, kv_length, head_dim, given_value_dim, dtype,
              value_dtype] = sizes;
  const std::int64_t value_dim = given_value_dim != 0 ? given_value_dim : head_dim;
  return {.q = tensor(dtype, {batch, q_heads, q_length, head_dim}),
          .k = tensor(dtype, {batch, kv_heads, kv_length, head_dim}),
          .v = tensor(dtype, {batch, kv_heads, kv_length, value_dim}),
          .out = tensor(dtype, {batch, q_heads, q_length, value_dim})};
}

inline foveal_status status_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.status();
  } catch (const std::bad_alloc&) {
    return FOVEAL_ERROR_OUT_OF_MEMORY;  // From foveal.hpp itself.
  }
  return FOVEAL_OK;
}

inline testing::AssertionResult fails_with(const std::string& words,
                                           const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception& error) {
    if (std::string(error.what()).find(words) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace foveal::tests
