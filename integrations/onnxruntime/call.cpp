#include "call.hpp"

#include "memory.hpp"
#include "types.hpp"

namespace foveal::ort {
namespace {

template <class Number, class Read>
std::optional<Number> find_attribute(Read read, const OrtKernelInfo* info, const char* name) {
  Number number{};
  const Owned<OrtStatus> failure(read(info, name, &number), api().ReleaseStatus);
  return failure ? std::nullopt : std::optional(number);
}

}  // namespace

std::int64_t KernelAttributes::integer(const char* name, std::int64_t if_absent) const {
  return find_attribute<std::int64_t>(api().KernelInfoGetAttribute_int64, info_, name)
      .value_or(if_absent);
}

std::optional<float> KernelAttributes::number(const char* name) const {
  return find_attribute<float>(api().KernelInfoGetAttribute_float, info_, name);
}

Tensor Call::input(std::size_t index) const {
  if (index >= get<std::size_t>(api().KernelContext_GetInputCount, context_)) return {};
  return view(get<const OrtValue*>(api().KernelContext_GetInput, context_, index));
}

Tensor Call::output(std::size_t index, const Shape& shape) const {
  if (index >= get<std::size_t>(api().KernelContext_GetOutputCount, context_)) return {};
  return view(
      get<OrtValue*>(api().KernelContext_GetOutput, context_, index, shape.data(), shape.size()));
}

Tensor Call::view(const OrtValue* value) const {
  if (value == nullptr) return {};
  const auto info = own(api().ReleaseTensorTypeAndShapeInfo, api().GetTensorTypeAndShape, value);
  const auto [dtype, shape] = read_type(info.get());
  Tensor result = tensor(dtype, shape);
  const auto size_bytes = get<std::size_t>(api().GetTensorSizeInBytes, value);
  if (size_bytes == 0) return result;

  const void* address = get<const void*>(api().GetTensorData, value);
  if (is_plugin_memory(ep_api().Value_GetMemoryDevice(value))) {
    const auto [block, offset_bytes] = locate(address, size_bytes);
    return block->buffer_on(*device_).tensor(dtype, shape, offset_bytes);
  }
  result.host = address;
  return result;
}

Shape shape_of(const Tensor& tensor) {
  return {std::begin(tensor.shape), std::next(std::begin(tensor.shape), tensor.rank)};
}

Shape split_heads(const char* name, const Tensor& rows, const char* attribute, std::int64_t heads) {
  if (rows.rank != 3) {
    require_axes(name, rows, 4);
    return shape_of(rows);
  }
  if (heads < 1) refuse_argument(std::string(name) + " has three axes, which needs " + attribute);
  return {rows.shape[0], heads, rows.shape[1], rows.shape[2] / heads};
}

void require_axes(const char* name, const Tensor& tensor, std::uint32_t rank) {
  if (tensor.rank == rank) return;
  refuse_argument(std::string(name) + " has " + std::to_string(tensor.rank) +
                  " axes, but must have " + std::to_string(rank));
}

}  // namespace foveal::ort
