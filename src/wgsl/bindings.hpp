// Which storage binding holds each tensor of a kernel.
//
// WebGPU gives a dispatch few bindings, each with one element type. It refuses a buffer that is
// bound both read-only and writable, and writable bindings that overlap. So:
// - A buffer that holds an output or the scratch is writable in all its bindings.
// - In such a buffer, tensors whose ranges meet share a binding.
// - If the bindings still run out, the last inputs are copied into one, just before the dispatch.
// The bindings are constants of the program, so that a load compiles to one instruction.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "wgsl/operands.hpp"

namespace foveal::wgsl {

// 16, 8 and 4 bytes. Atomic words let threads write parts of one.
enum class Element : std::uint8_t { vector, pair, word, atomic_word };

struct StorageBinding {
  Element element = Element::vector;
  bool is_writable = false;
  bool is_written = false;
  bool holds_chunks = false;
  bool holds_copies = false;

  auto operator<=>(const StorageBinding&) const = default;
};

// What the program knows of an operand.
struct TensorRef {
  static constexpr std::uint32_t no_binding = 255;
  std::string_view name;
  std::uint32_t binding = no_binding;
  foveal_dtype format = FOVEAL_DTYPE_NONE;
  bool is_vectorized = false;

  auto operator<=>(const TensorRef&) const = default;
};

struct BindingLayout {
  std::vector<StorageBinding> bindings;
  std::vector<TensorRef> tensor_refs;  // For each operand.

  auto operator<=>(const BindingLayout&) const = default;
};

BindingLayout assign_bindings(const std::vector<Operand>& operands,
                              const plan::BindingLimits& limits);

// The part of its buffer that has to be bound to reach a tensor.
core::ByteRange bound_range(const core::Tensor& tensor, const plan::BindingLimits& limits);

}  // namespace foveal::wgsl
