#include "planner/device.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "plan/slices.hpp"
#include "planner/foreign_buffer.hpp"

namespace foveal::web {
namespace {

// The device lives as long as its module does.
class Prepared final : public plan::Prepared {
 public:
  Prepared(wgsl::Planner& planner, plan::Choice choice)
      : plan::Prepared(std::move(choice)), planner_(planner) {}

  [[nodiscard]] std::shared_ptr<const core::Binding> bind(
      const core::Operation& call, const core::Scratch& scratch) const override {
    return std::make_shared<Binding>(planner_.commands(choice(), call, scratch),
                                     choice().capabilities.slice_seconds);
  }

 private:
  wgsl::Planner& planner_;
};

}  // namespace

Binding::Binding(wgsl::Commands commands, double slice_seconds)
    : commands_(std::move(commands)), slice_seconds_(slice_seconds) {
  plan::SliceCutter cutter(slice_seconds);
  for (std::uint32_t index = 0; index < commands_.dispatches.size(); ++index) {
    if (cutter.cuts_before(commands_.dispatches[index].seconds)) slice_starts_.push_back(index);
  }
}

std::uint32_t Binding::slice_count() const {
  return static_cast<std::uint32_t>(slice_starts_.size());
}

std::shared_ptr<const core::Binding> Binding::followed_by(const core::Binding& next) const {
  const wgsl::Commands& later = dynamic_cast<const Binding&>(next).commands_;
  wgsl::Commands both = commands_;
  const auto shift = core::round_up<std::size_t>(both.parameters.size(), wgsl::own_alignment_bytes);
  both.parameters.resize(shift);
  both.parameters.insert(both.parameters.end(), later.parameters.begin(), later.parameters.end());
  both.spare_bytes = std::max(both.spare_bytes, later.spare_bytes);
  for (const wgsl::Dispatch& dispatch : later.dispatches) {
    for (wgsl::BufferRange& range : both.dispatches.emplace_back(dispatch).ranges) {
      if (range.place == wgsl::BufferRange::in_parameters) range.offset_bytes += shift;
    }
  }
  return std::make_shared<Binding>(std::move(both), slice_seconds_);
}

std::unique_ptr<core::Prepared> Device::compile(plan::Choice choice,
                                                const core::Operation& signature,
                                                core::Coverage coverage) {
  for (const wgsl::Program* program : planner_.programs(choice, signature, coverage))
    programs_.push_back(program);
  return std::make_unique<Prepared>(planner_, std::move(choice));
}

std::shared_ptr<core::Buffer> Device::create_buffer(std::uint64_t /*size_bytes*/) {
  ForeignBuffer::leave_to_javascript();
}

std::unique_ptr<core::Recording> Device::create_recording() {
  ForeignBuffer::leave_to_javascript();
}

void Device::copy(std::span<const core::Copy> /*copies*/) { ForeignBuffer::leave_to_javascript(); }

}  // namespace foveal::web
