#pragma once

#include <foveal/foveal.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace foveal::core {

bool is_known(foveal_dtype dtype);
std::int64_t size_of(foveal_dtype dtype);
const char* name_of(foveal_dtype dtype);

// Host memory may have any alignment.
template <class Value>
Value read_at(const std::byte* address) {
  Value value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class Value>
void write_at(std::byte* address, Value value) {
  std::memcpy(address, &value, sizeof value);
}

// One element of any dtype, at any alignment. Storing rounds to nearest even.
double load_element(const std::byte* address, foveal_dtype dtype);
void store_element(std::byte* address, foveal_dtype dtype, double value);
double rounded(double value, foveal_dtype dtype);
void load_elements(const std::byte* first, std::int64_t step_bytes, foveal_dtype dtype,
                   std::span<double> values);

}  // namespace foveal::core
