#include "runtime/prepared.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/overlap.hpp"

namespace foveal::runtime {
namespace {

void check_for_binding(const core::Operation& step) {
  for (const core::Tensor* tensor : core::tensors_of(step)) {
    core::require(tensor->dtype != FOVEAL_DTYPE_F64, "{} is f64, which only foveal_run takes",
                  tensor->name);
  }
  const auto* attend = std::get_if<core::Attend>(&step);
  core::require(attend == nullptr || attend->max_visible_keys == 0 || attend->status,
                "max_visible_keys needs a status, or a broken promise would drop keys unseen");
}

}  // namespace

Compiled::Compiled(core::Device& device, const Steps& steps)
    : temporary_bytes_(steps.temporary_bytes) {
  for (const core::Operation& step : steps.operations) {
    check_for_binding(step);
    operations_.push_back(device.prepared_for(step));
  }
}

Compiled::Compiled(core::Device& device, const Steps& signature, core::Coverage coverage)
    : temporary_bytes_(signature.temporary_bytes) {
  for (const core::Operation& step : signature.operations) {
    check_for_binding(step);
    operations_.push_back(device.prepare(step, coverage));
  }
}

std::uint64_t Compiled::scratch_bytes() const {
  std::uint64_t most = 0;
  for (const auto& operation : operations_) most = std::max(most, operation->scratch_bytes());
  return most + static_cast<std::uint64_t>(temporary_bytes_);
}

void Compiled::check_scratch(const std::vector<core::Tensor*>& tensors,
                             const core::Scratch& scratch) const {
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
  for (const core::Tensor* tensor : tensors) {
    core::require(!core::overlap(*tensor, bytes), "scratch overlaps {} in their buffer",
                  tensor->name);
  }
}

std::shared_ptr<const core::Binding> Compiled::bind(Call& call, Steps steps,
                                                    const core::Scratch& scratch) const {
  const std::vector<core::Tensor*> tensors = call.tensors();
  for (const core::Tensor* tensor : tensors) {
    core::require(!*tensor || tensor->is_empty() || tensor->buffer != nullptr,
                  "{} is in no buffer; only foveal_run takes host memory", tensor->name);
  }
  check_scratch(tensors, scratch);

  const core::Scratch rest{scratch.buffer, scratch.offset_bytes + temporary_bytes_};
  std::shared_ptr<const core::Binding> whole;
  for (std::size_t step = 0; step < operations_.size(); ++step) {
    for (core::Tensor* tensor : core::tensors_of(steps.operations[step])) {
      if (steps.temporaries == nullptr || tensor->buffer != steps.temporaries) continue;
      tensor->buffer = scratch.buffer;
      tensor->offset_bytes += scratch.offset_bytes;
    }
    const auto part = operations_[step]->bind(steps.operations[step], rest);
    whole = whole ? whole->followed_by(*part) : part;
  }
  return whole;
}

BoundOnce::BoundOnce(core::Device& device, Call& call, Steps steps) {
  const Compiled compiled(device, steps);
  if (compiled.scratch_bytes() != 0)
    scratch_.emplace(device.lease_buffer(compiled.scratch_bytes()));
  binding_ = compiled.bind(call, std::move(steps), {scratch_ ? **scratch_ : nullptr});
}

Prepared::Prepared(core::Device& device, const Call& signature, core::Coverage coverage)
    : signature_(signature.steps()), compiled_(device, signature_, coverage) {
  // A signature must not keep its example's memory alive.
  for (core::Operation& step : signature_.operations) {
    for (core::Tensor* tensor : core::tensors_of(step)) tensor->buffer = nullptr;
  }
}

void Prepared::check_covers(const Steps& call) const {
  const auto kind = [](const core::Operation& step) { return step.index(); };
  core::require(std::ranges::equal(signature_.operations, call.operations, {}, kind, kind),
                "another kind of operation was prepared, or one with other optional tensors");
  for (std::size_t step = 0; step < call.operations.size(); ++step)
    core::check_covers(signature_.operations[step], call.operations[step]);
  core::require(call.temporary_bytes <= signature_.temporary_bytes,
                "the call needs more scratch than the one that was prepared");
}

std::shared_ptr<const core::Binding> Prepared::bind(Call& call,
                                                    const core::Scratch& scratch) const {
  Steps steps = call.steps();
  check_covers(steps);
  return compiled_.bind(call, std::move(steps), scratch);
}

}  // namespace foveal::runtime
