#include "types.hpp"

namespace foveal::ort {
namespace {

foveal_dtype dtype_of(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return FOVEAL_DTYPE_F32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return FOVEAL_DTYPE_F16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16: return FOVEAL_DTYPE_BF16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return FOVEAL_DTYPE_I32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return FOVEAL_DTYPE_I64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return FOVEAL_DTYPE_BOOL;
    // Only a cache of 4 bits is uint8, and Foveal takes its bytes as they are.
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return FOVEAL_DTYPE_I8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN: return FOVEAL_DTYPE_F8_E4M3;
    default: return FOVEAL_DTYPE_NONE;
  }
}

}  // namespace

TensorType read_type(const OrtTensorTypeAndShapeInfo* info) {
  Shape shape(get<std::size_t>(api().GetDimensionsCount, info));
  check(api().GetDimensions(info, shape.data(), shape.size()));
  return {dtype_of(get<ONNXTensorElementDataType>(api().GetTensorElementType, info)), shape};
}

}  // namespace foveal::ort
