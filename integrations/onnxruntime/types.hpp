#pragma once

#include "ort.hpp"

namespace foveal::ort {

// What a graph or a value says of a tensor.
struct TensorType {
  foveal_dtype dtype = FOVEAL_DTYPE_NONE;  // Also for a type that Foveal lacks.
  Shape shape;                             // Empty if the rank is unknown; -1 where a size is.
};

TensorType read_type(const OrtTensorTypeAndShapeInfo* info);

}  // namespace foveal::ort
