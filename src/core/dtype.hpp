#pragma once

#include <foveal/foveal.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace foveal::core {

bool is_known(foveal_dtype dtype);
std::int64_t size_of(foveal_dtype dtype);
const char* name_of(foveal_dtype dtype);

// One element of any dtype, at any alignment. Storing rounds to nearest even.
double load_element(const std::byte* address, foveal_dtype dtype);
void store_element(std::byte* address, foveal_dtype dtype, double value);
void load_elements(const std::byte* first, std::int64_t step_bytes, foveal_dtype dtype,
                   std::span<double> values);

}  // namespace foveal::core
