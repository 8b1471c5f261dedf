#include "runtime/prepared.hpp"

#include <utility>

#include "core/error.hpp"
#include "core/overlap.hpp"

namespace foveal::runtime {

Prepared::Prepared(core::Device& device, core::Operation signature, core::Coverage coverage)
    : signature_(std::move(signature)) {
  // A signature must not keep its example's memory alive.
  for (core::Tensor* tensor : core::tensors_of(signature_)) tensor->buffer = nullptr;
  compiled_ = device.prepare(signature_, coverage);
}

void Prepared::check_scratch(const core::Operation& call, const core::Scratch& scratch) const {
  const auto needed = static_cast<std::int64_t>(scratch_bytes());
  if (needed == 0) return;
  core::require(scratch.buffer != nullptr, "scratch is missing; {} bytes are needed", needed);
  core::require(scratch.offset_bytes % 16 == 0,
                "scratch starts at byte {}, which is no multiple of 16", scratch.offset_bytes);
  const auto size = static_cast<std::int64_t>(scratch.buffer->size_bytes());
  core::require(scratch.offset_bytes >= 0 && scratch.offset_bytes <= size - needed,
                "scratch needs {} bytes from byte {}, but its buffer has {}", needed,
                scratch.offset_bytes, size);
  const core::Tensor bytes{.buffer = scratch.buffer,
                           .offset_bytes = scratch.offset_bytes,
                           .dtype = FOVEAL_DTYPE_BOOL,
                           .shape = {1, 1, 1, needed},
                           .strides = {0, 0, 0, 1}};
  for (const core::Tensor* tensor : core::tensors_of(call)) {
    core::require(!core::overlap(*tensor, bytes), "scratch overlaps {} in their buffer",
                  tensor->name);
  }
}

std::shared_ptr<const core::Binding> Prepared::bind(const core::Operation& call,
                                                    const core::Scratch& scratch) const {
  core::check_covers(signature_, call);
  for (const core::Tensor* tensor : core::tensors_of(call)) {
    core::require(!*tensor || tensor->is_empty() || tensor->buffer != nullptr,
                  "{} is in no buffer; only foveal_run takes host memory", tensor->name);
  }
  check_scratch(call, scratch);
  return compiled_->bind(call, scratch);
}

}  // namespace foveal::runtime
