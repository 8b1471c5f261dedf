#include "webgpu/recording.hpp"

#include <array>
#include <chrono>
#include <utility>

#include "core/error.hpp"
#include "webgpu/buffer.hpp"

namespace foveal::webgpu {

Recording::Recording(std::shared_ptr<Context> context, double slice_seconds,
                     core::Interrupt interrupt)
    : context_(std::move(context)), slice_seconds_(slice_seconds), interrupt_(interrupt) {}

void Recording::record(std::shared_ptr<const core::Binding> binding) {
  auto own = std::dynamic_pointer_cast<const Binding>(std::move(binding));
  core::require(own && &own->context() == context_.get(), "the binding belongs to another device");
  bindings_.push_back(std::move(own));
}

void Recording::submit(std::span<const plan::SliceOf<Binding>> slices,
                       const WGPUComputePassTimestampWrites* stamps) {
  context_->run("run the recorded calls", [&](WGPUCommandEncoder encoder) {
    record_pass(*context_, encoder, slices, stamps);
  });
}

double Recording::timed_on_device(std::span<const plan::SliceOf<Binding>> slices) {
  const Api& api = context_->api;
  std::array<std::uint64_t, 2> ticks{};
  const Buffer resolved(context_, sizeof ticks, WGPUBufferUsage_QueryResolve);
  Owned<WGPUQuerySetImpl> queries(nullptr, api.QuerySetRelease);
  const WGPUQuerySetDescriptor descriptor{.type = WGPUQueryType_Timestamp, .count = ticks.size()};
  context_->checked("create timestamps", [&] {
    queries.reset(api.DeviceCreateQuerySet(context_->device(), &descriptor));
  });
  const WGPUComputePassTimestampWrites stamps{queries.get(), 0, 1};
  submit(slices, &stamps);
  context_->run("read timestamps", [&](WGPUCommandEncoder encoder) {
    api.CommandEncoderResolveQuerySet(encoder, queries.get(), 0, ticks.size(), resolved.handle(),
                                      0);
  });
  resolved.read(0, std::as_writable_bytes(std::span(ticks)));
  const double nanoseconds = api.QueueGetTimestampPeriod(context_->queue());
  return ticks[1] > ticks[0] ? 1e-9 * nanoseconds * static_cast<double>(ticks[1] - ticks[0]) : 0;
}

template <class Run>
void Recording::for_each_submission(const Run& run) const {
  const auto submissions = plan::submissions_of<Binding>(bindings_, slice_seconds_);
  for (const auto& slices : submissions) {
    if (&slices != &submissions.front()) interrupt_.throw_if_requested();
    run(slices);
  }
}

void Recording::run_untimed() {
  for_each_submission([&](const auto& slices) { submit(slices, nullptr); });
}

double Recording::run() {
  if (context_->api.DeviceHasFeature(context_->device(), WGPUFeatureName_TimestampQuery) == 0) {
    const auto start = std::chrono::steady_clock::now();
    run_untimed();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  double seconds = 0;
  for_each_submission([&](const auto& slices) { seconds += timed_on_device(slices); });
  return seconds;
}

}  // namespace foveal::webgpu
