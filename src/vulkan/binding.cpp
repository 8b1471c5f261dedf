#include "vulkan/binding.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

#include "core/error.hpp"
#include "vulkan/buffer.hpp"

namespace foveal::vulkan {
namespace {

void fill_in_addresses(const Context& context, plan::Pass& pass) {
  for (const auto& [address_at, tensor] : pass.tensors) {
    const auto* buffer = dynamic_cast<const Buffer*>(tensor.buffer.get());
    core::require(buffer != nullptr && &buffer->context() == &context,
                  "the buffer of {} belongs to another device", tensor.name);
    const vk::DeviceAddress address =
        buffer->address() + static_cast<std::uint64_t>(tensor.offset_bytes);
    std::memcpy(&pass.parameters[address_at], &address, sizeof address);
  }
}

// They lie among the parameters, which the host can zero without a queue. Scratch would not do: it
// may hold anything.
std::shared_ptr<const ParameterBlock> give_counters(Context& context, plan::Pass& pass) {
  if (pass.counters == 0) return {};
  const std::vector<std::uint32_t> zeros(pass.counters);
  auto block = context.parameters.store(std::as_bytes(std::span(zeros)));
  std::memcpy(&pass.parameters[offsetof(plan::AttendParameters, counters)], &block->address,
              sizeof block->address);
  return block;
}

}  // namespace

void record_barrier(const Context& context, vk::CommandBuffer commands) {
  using Access = vk::AccessFlagBits;
  const vk::PipelineStageFlags stage = vk::PipelineStageFlagBits::eComputeShader;
  const vk::MemoryBarrier barrier{.srcAccessMask = Access::eShaderWrite,
                                  .dstAccessMask = Access::eShaderRead | Access::eShaderWrite};
  commands.pipelineBarrier(stage, stage, {}, barrier, {}, {}, *context.device.getDispatcher());
}

Binding::Binding(std::shared_ptr<Context> context, const PipelinesByRole& pipelines,
                 std::vector<plan::Pass> passes, double slice_seconds)
    : context_(std::move(context)), most_slice_seconds_(slice_seconds) {
  const Dispatch* previous = nullptr;
  for (plan::Pass& pass : passes) {
    fill_in_addresses(*context_, pass);
    std::shared_ptr<const ParameterBlock> counters = give_counters(*context_, pass);
    const vk::Pipeline pipeline = pipelines.at(pass.role);
    const bool is_repeat = previous != nullptr && previous->pass.parameters == pass.parameters;
    std::shared_ptr<const ParameterBlock> parameters =
        is_repeat ? previous->parameters : context_->parameters.store(pass.parameters);
    Slice& slice = pass.starts_slice || slices_.empty() ? slices_.emplace_back() : slices_.back();
    slice.seconds += pass.seconds;
    slice.dispatches.push_back(
        {std::move(pass), pipeline, std::move(parameters), std::move(counters)});
    previous = &slice.dispatches.back();
  }
}

std::shared_ptr<const core::Binding> Binding::followed_by(const core::Binding& next) const {
  auto both = std::make_shared<Binding>(*this);
  std::vector<Slice> later = dynamic_cast<const Binding&>(next).slices_;
  if (!slices_.empty() && !later.empty()) {
    later.front().dispatches.front().pass.needs_barrier = true;
    Slice& last = both->slices_.back();
    if (last.seconds == 0 || last.seconds + later.front().seconds <= most_slice_seconds_) {
      last.seconds += later.front().seconds;
      std::ranges::move(later.front().dispatches, std::back_inserter(last.dispatches));
      later.erase(later.begin());
    }
  }
  std::ranges::move(later, std::back_inserter(both->slices_));
  return both;
}

void Binding::record_slice(vk::CommandBuffer commands, std::uint32_t slice) const {
  constexpr vk::PipelineBindPoint compute = vk::PipelineBindPoint::eCompute;
  const auto& functions = *context_->device.getDispatcher();
  for (const auto& [pass, pipeline, parameters, counters] : slices_[slice].dispatches) {
    if (pass.needs_barrier) record_barrier(*context_, commands);
    commands.bindPipeline(compute, pipeline, functions);
    commands.bindDescriptorSets(compute, context_->pipelines.layout(), 0, parameters->set,
                                parameters->offset_bytes, functions);
    commands.dispatch(pass.grid[0], pass.grid[1], pass.grid[2], functions);
  }
}

void record_slices(vk::CommandBuffer commands, std::span<const plan::SliceOf<Binding>> slices) {
  for (const auto& slice : slices) {
    if (slice.index == 0 && &slice != &slices.front())
      record_barrier(slice.binding->context(), commands);
    slice.binding->record_slice(commands, slice.index);
  }
}

}  // namespace foveal::vulkan
