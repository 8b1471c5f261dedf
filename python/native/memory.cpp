// Dtypes, buffers and views.
#include "bindings.hpp"

namespace foveal::python {
namespace {

// What NumPy's __array_struct__ points to.
struct ArrayInterface {
  int two;
  int rank;
  char kind;
  int element_bytes;
  int flags;
  const Py_ssize_t* shape;
  const Py_ssize_t* strides;
  void* data;
};

// The buffer protocol has no bfloat16, and Python takes microseconds over the same facts.
Tensor view_of_array(nb::handle array, foveal_dtype dtype) {
  const auto capsule = nb::cast<nb::capsule>(array.attr("__array_struct__"));
  const auto& facts = *static_cast<const ArrayInterface*>(capsule.data());
  Tensor view = tensor(facts.data, dtype, Shape(facts.shape, facts.shape + facts.rank));
  for (int axis = 0; axis < facts.rank; ++axis)
    view.strides[axis] = facts.strides[axis] / facts.element_bytes;
  view.flags = FOVEAL_TENSOR_EXACT_STRIDES;
  return view;
}

}  // namespace

void bind_enums(nb::module_& module) {
  nb::enum_<foveal_dtype> dtypes(module, "DType");
  dtypes.value("F32", FOVEAL_DTYPE_F32)
      .value("F16", FOVEAL_DTYPE_F16)
      .value("BF16", FOVEAL_DTYPE_BF16)
      .value("I32", FOVEAL_DTYPE_I32)
      .value("BOOL", FOVEAL_DTYPE_BOOL)
      .value("I8", FOVEAL_DTYPE_I8)
      .value("I64", FOVEAL_DTYPE_I64)
      .value("F64", FOVEAL_DTYPE_F64)
      .value("F8_E4M3", FOVEAL_DTYPE_F8_E4M3);
  nb::class_<foveal_format>(module, "Format")
      .def_ro("name", &foveal_format::name)
      .def_ro("dtype", &foveal_format::dtype)
      .def_ro("block_channels", &foveal_format::block_channels)
      .def_ro("block_bytes", &foveal_format::block_bytes);
  nb::list formats;
  for (std::uint32_t index = 0; foveal_format_at(index) != nullptr; ++index) {
    const foveal_format* format = foveal_format_at(index);
    if (format->scales == FOVEAL_SCALES_IN_BLOCKS) dtypes.value(format->name, format->dtype);
    formats.append(*format);
  }
  module.attr("FORMATS") = formats;
  nb::enum_<foveal_kernel>(module, "Kernel", "A kernel to force; see docs/internals/kernels.md.")
      .value("AUTO", FOVEAL_KERNEL_AUTO)
      .value("PREFILL_MATRIX", FOVEAL_KERNEL_PREFILL_MATRIX)
      .value("PREFILL_MATRIX_TALL", FOVEAL_KERNEL_PREFILL_MATRIX_TALL)
      .value("PREFILL_MATRIX_SHARED", FOVEAL_KERNEL_PREFILL_MATRIX_SHARED)
      .value("PREFILL_DOT2", FOVEAL_KERNEL_PREFILL_DOT2)
      .value("PREFILL_TILED", FOVEAL_KERNEL_PREFILL_TILED)
      .value("DECODE_MATRIX", FOVEAL_KERNEL_DECODE_MATRIX)
      .value("DECODE_TILED", FOVEAL_KERNEL_DECODE_TILED)
      .value("DECODE_SUBGROUP", FOVEAL_KERNEL_DECODE_SUBGROUP);
  nb::enum_<foveal_feature>(module, "Feature",
                            "Something that a device can be told to leave unused.")
      .value("MATRICES", FOVEAL_FEATURE_MATRICES)
      .value("SUBGROUPS", FOVEAL_FEATURE_SUBGROUPS)
      .value("LANE_LAYOUT", FOVEAL_FEATURE_LANE_LAYOUT)
      .value("HIGHER_LIMITS", FOVEAL_FEATURE_HIGHER_LIMITS);
}

void bind_memory(nb::module_& module) {
  nb::class_<Buffer>(module, "Buffer")
      .def(
          "write",
          [](const Buffer& buffer, std::uintptr_t source, std::uint64_t size_bytes,
             std::uint64_t offset_bytes) {
            buffer.write(pointer_to(source), size_bytes, offset_bytes);
          },
          WithoutGil())
      .def(
          "read",
          [](const Buffer& buffer, std::uintptr_t destination, std::uint64_t size_bytes,
             std::uint64_t offset_bytes) {
            buffer.read(pointer_to(destination), size_bytes, offset_bytes);
          },
          WithoutGil());

  const auto construct_view = [](Tensor* view, const Buffer& buffer, std::uint64_t offset_bytes,
                                 foveal_dtype dtype, const Shape& shape, const Shape& strides) {
    new (view) Tensor(buffer.tensor(dtype, shape, offset_bytes));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) view->strides[axis] = strides.at(axis);
    view->flags = FOVEAL_TENSOR_EXACT_STRIDES;
  };
  nb::class_<Tensor>(module, "View").def(nb::init<>()).def("__init__", construct_view);
  module.def("view_of_array", view_of_array);
}

}  // namespace foveal::python
