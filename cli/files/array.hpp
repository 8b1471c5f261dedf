// A tensor read from a file, or about to be written to one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <foveal/foveal.hpp>
#include <string_view>
#include <vector>

namespace foveal::files {

struct Array {
  foveal_dtype dtype = FOVEAL_DTYPE_NONE;
  Shape shape;
  bool is_fortran_order = false;
  std::vector<std::byte> bytes;
  bool had_values_below_f32 = false;  // They have become -inf.

  static Array zeros(foveal_dtype dtype, const Shape& shape);
  [[nodiscard]] Tensor view() const;
};

// An element type as files have it. Those that Foveal lacks are converted when they are read.
struct StoredType {
  std::string_view npy_name;  // Without the byte order.
  std::string_view safetensors_name;
  std::size_t size_bytes;
  foveal_dtype dtype;
};

// Null if there is none.
const StoredType* find_stored_type(std::string_view StoredType::* field, std::string_view name);
const StoredType& stored_type_of(foveal_dtype dtype);

std::uint64_t stored_bytes(const StoredType& type, const Shape& shape);

// From little-endian elements of `type`.
Array decode(const StoredType& type, Shape shape, std::vector<std::byte> bytes);

}  // namespace foveal::files
