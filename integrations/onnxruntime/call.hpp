// What ONNX Runtime hands to a kernel, in Foveal's terms.
#pragma once

#include <optional>

#include "devices.hpp"

namespace foveal::ort {

class KernelAttributes {
 public:
  explicit KernelAttributes(const OrtKernelInfo* info) : info_(info) {}

  [[nodiscard]] std::int64_t integer(const char* name, std::int64_t if_absent = 0) const;
  [[nodiscard]] bool flag(const char* name) const { return integer(name) == 1; }
  [[nodiscard]] std::optional<float> number(const char* name) const;

 private:
  const OrtKernelInfo* info_;
};

// One run of one node. Its tensors are dense, and valid until the kernel returns.
class Call {
 public:
  Call(OrtKernelContext* context, const SharedDevice* device)
      : context_(context), device_(device) {}

  [[nodiscard]] const Device& device() const { return **device_; }
  // These two give a tensor without a dtype for what the node leaves out.
  [[nodiscard]] Tensor input(std::size_t index) const;
  [[nodiscard]] Tensor output(std::size_t index, const Shape& shape) const;

 private:
  [[nodiscard]] Tensor view(const OrtValue* value) const;

  OrtKernelContext* context_;
  const SharedDevice* device_;
};

inline bool is_given(const Tensor& tensor) { return tensor.dtype != FOVEAL_DTYPE_NONE; }
Shape shape_of(const Tensor& tensor);
// [batch, heads, length, head_dim], from four axes or from three.
Shape split_heads(const char* name, const Tensor& rows, const char* attribute, std::int64_t heads);
// For the tensors that an output's shape comes from. The library checks all the rest.
void require_axes(const char* name, const Tensor& tensor, std::uint32_t rank);

}  // namespace foveal::ort
