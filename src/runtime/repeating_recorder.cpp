#include "runtime/repeating_recorder.hpp"

#include <cstring>
#include <span>
#include <utility>

namespace foveal::runtime {
namespace {

// Of a validated call. Other kinds point to arrays or text, which may change behind the same bytes.
bool is_described_by_its_bytes(const foveal_operation* given) {
  if (given->kind == FOVEAL_OPERATION_ATTEND)
    return reinterpret_cast<const foveal_attend*>(given)->tuning.tunables == nullptr;
  return given->kind == FOVEAL_OPERATION_SUMMARIZE_MASK || given->kind == FOVEAL_OPERATION_APPEND ||
         given->kind == FOVEAL_OPERATION_NORM_ROTARY;
}

}  // namespace

bool RepeatingRecorder::repeats(const foveal_operation* given) {
  if (given == nullptr || calls_ == remembered_.size()) return false;
  const Remembered& last = remembered_[calls_];
  if (last.given.empty() || last.given.size() != given->struct_size ||
      std::memcmp(last.given.data(), given, last.given.size()) != 0)
    return false;
  for (const std::weak_ptr<core::Buffer>& remembered : last.buffers) {
    std::shared_ptr<core::Buffer> buffer = remembered.lock();
    // A new buffer's handle may have the address of a released one.
    if (!buffer || buffer->has_lost_its_handle) return false;
    buffers_in_use_.push_back(std::move(buffer));
  }
  return true;
}

Recorder::Bound RepeatingRecorder::bind(const foveal_operation* given, Validate validate) {
  if (repeats(given)) return remembered_[calls_++].bound;
  // Each call's scratch follows that of the one before, so the later ones are of no use either.
  remembered_.resize(calls_);
  recorder_.keep_first(calls_);

  const std::unique_ptr<Call> call = validate(given);
  Remembered next;
  if (is_described_by_its_bytes(given)) {
    const std::span bytes(reinterpret_cast<const std::byte*>(given), given->struct_size);
    next.given.assign(bytes.begin(), bytes.end());
  }
  for (core::Tensor* tensor : call->tensors()) {
    if (!tensor->buffer) continue;
    next.buffers.push_back(buffers_in_use_.emplace_back(tensor->buffer));
    tensor->buffer = {std::shared_ptr<void>(), tensor->buffer.get()};
  }
  next.bound = recorder_.bind(*call);
  remembered_.push_back(std::move(next));
  return remembered_[calls_++].bound;
}

void RepeatingRecorder::reset() {
  calls_ = 0;
  buffers_in_use_.clear();
}

}  // namespace foveal::runtime
