#include "webgpu/binding.hpp"

#include <utility>

#include "core/error.hpp"
#include "webgpu/buffer.hpp"

namespace foveal::webgpu {
namespace {

// The buffers that wgsl::Commands asks for.
class OwnBuffers {
 public:
  OwnBuffers(Context& context, const wgsl::Commands& commands)
      : context_(context),
        parameters_(context.create_buffer(commands.parameters.size(), WGPUBufferUsage_Uniform |
                                                                          WGPUBufferUsage_Storage |
                                                                          WGPUBufferUsage_CopyDst)),
        spare_(nullptr, nullptr) {
    if (commands.spare_bytes != 0)
      spare_ = context.create_buffer(commands.spare_bytes, WGPUBufferUsage_Storage);
    // The write takes effect before the queue's next submission, whoever makes that.
    context.checked("write a call's parameters", [&] {
      context.api.QueueWriteBuffer(context.queue(), parameters_.get(), 0,
                                   commands.parameters.data(), commands.parameters.size());
    });
  }

  [[nodiscard]] WGPUBuffer under(const wgsl::BufferRange& range) const {
    if (range.place == wgsl::BufferRange::in_parameters) return parameters_.get();
    if (range.place == wgsl::BufferRange::in_spare) return spare_.get();
    const auto* buffer = dynamic_cast<const Buffer*>(range.buffer.get());
    core::require(buffer != nullptr && &buffer->context() == &context_,
                  "the buffer of {} belongs to another device", range.name);
    return buffer->handle();
  }

 private:
  const Context& context_;
  Owned<WGPUBufferImpl> parameters_, spare_;
};

Owned<WGPUBindGroupImpl> bind_group_of(Context& context, const wgsl::Dispatch& dispatch,
                                       const Pipeline& pipeline, const OwnBuffers& buffers) {
  std::vector<WGPUBindGroupEntry> entries;
  entries.reserve(dispatch.ranges.size());
  for (const wgsl::BufferRange& range : dispatch.ranges) {
    entries.push_back({.binding = static_cast<std::uint32_t>(entries.size()),
                       .buffer = buffers.under(range),
                       .offset = range.offset_bytes,
                       .size = range.size_bytes});
  }
  const WGPUBindGroupDescriptor descriptor{
      .layout = pipeline.layout.get(), .entryCount = entries.size(), .entries = entries.data()};
  Owned<WGPUBindGroupImpl> group(nullptr, context.api.BindGroupRelease);
  context.checked("bind a call's buffers", [&] {
    group.reset(context.api.DeviceCreateBindGroup(context.device(), &descriptor));
  });
  return group;
}

}  // namespace

Binding::Binding(std::shared_ptr<Pipelines> pipelines, const wgsl::Commands& commands)
    : pipelines_(std::move(pipelines)),
      cutter_(pipelines_->planner().capabilities().slice_seconds) {
  if (commands.dispatches.empty()) return;
  Context& context = *pipelines_->context();
  const OwnBuffers buffers(context, commands);
  for (const wgsl::Dispatch& dispatch : commands.dispatches) {
    const Pipeline& pipeline = pipelines_->get(*dispatch.program);
    add({pipeline.handle.get(), bind_group_of(context, dispatch, pipeline, buffers), dispatch.grid,
         dispatch.seconds});
  }
}

void Binding::add(Dispatch dispatch) {
  if (cutter_.cuts_before(dispatch.seconds)) slices_.emplace_back();
  slices_.back().push_back(std::move(dispatch));
}

std::shared_ptr<const core::Binding> Binding::followed_by(const core::Binding& next) const {
  auto both = std::make_shared<Binding>(*this);
  for (const std::vector<Dispatch>& slice : dynamic_cast<const Binding&>(next).slices_) {
    for (const Dispatch& dispatch : slice) both->add(dispatch);
  }
  return both;
}

double Binding::slice_seconds(std::uint32_t slice) const {
  double seconds = 0;
  for (const Dispatch& dispatch : slices_[slice]) seconds += dispatch.seconds;
  return seconds;
}

void Binding::record_slice(WGPUComputePassEncoder pass, std::uint32_t slice) const {
  const Api& api = context().api;
  for (const Dispatch& dispatch : slices_[slice]) {
    const auto [width, height, depth] = dispatch.grid;
    api.ComputePassEncoderSetPipeline(pass, dispatch.pipeline);
    api.ComputePassEncoderSetBindGroup(pass, 0, dispatch.group.get(), 0, nullptr);
    api.ComputePassEncoderDispatchWorkgroups(pass, width, height, depth);
  }
}

void record_pass(const Context& context, WGPUCommandEncoder encoder,
                 std::span<const plan::SliceOf<Binding>> slices,
                 const WGPUComputePassTimestampWrites* stamps) {
  const Api& api = context.api;
  const WGPUComputePassDescriptor descriptor{.timestampWrites = stamps};
  const auto pass =
      own(api.CommandEncoderBeginComputePass(encoder, &descriptor), api.ComputePassEncoderRelease);
  for (const auto [binding, index] : slices) binding->record_slice(pass.get(), index);
  api.ComputePassEncoderEnd(pass.get());
}

}  // namespace foveal::webgpu
