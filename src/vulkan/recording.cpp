#include "vulkan/recording.hpp"

#include <chrono>
#include <utility>

#include "core/error.hpp"
#include "vulkan/errors.hpp"

namespace foveal::vulkan {

Recording::Part::Part(Context& context)
    : timestamps(context.device.createQueryPool(
          {.queryType = vk::QueryType::eTimestamp, .queryCount = 2})),
      submission(context.queue) {}

Recording::Recording(std::shared_ptr<Context> context, double slice_seconds,
                     core::Interrupt interrupt)
    : context_(std::move(context)), slice_seconds_(slice_seconds), interrupt_(interrupt) {}

void Recording::record(std::shared_ptr<const core::Binding> binding) {
  auto own = std::dynamic_pointer_cast<const Binding>(std::move(binding));
  core::require(own && &own->context() == context_.get(), "the binding belongs to another device");
  bindings_.push_back(std::move(own));
  is_written_ = false;
}

void Recording::reset() {
  bindings_.clear();
  is_written_ = false;
}

void Recording::write_parts() {
  const auto groups = plan::submissions_of<Binding>(bindings_, slice_seconds_);
  while (parts_.size() > groups.size()) parts_.pop_back();
  while (parts_.size() < groups.size()) parts_.emplace_back(*context_);
  for (std::size_t index = 0; index < groups.size(); ++index)
    write_part(parts_[index], groups[index]);
  is_written_ = true;
}

void Recording::write_part(Part& part, std::span<const Slice> slices) const {
  part.submission.record([&](const vk::raii::CommandBuffer& commands) {
    const auto stamp = [&](std::uint32_t query) {
      if (context_->queue.has_timestamps())
        commands.writeTimestamp(vk::PipelineStageFlagBits::eBottomOfPipe, part.timestamps, query);
    };
    commands.resetQueryPool(part.timestamps, 0, 2);
    stamp(0);
    record_slices(commands, slices);
    stamp(1);
  });
}

double Recording::run_part(Part& part) const {
  const auto start = std::chrono::steady_clock::now();
  part.submission.run();
  const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
  if (!context_->queue.has_timestamps()) return waited.count();
  using Pair = std::array<std::uint64_t, 2>;
  const auto flags = vk::QueryResultFlagBits::e64 | vk::QueryResultFlagBits::eWait;
  const Pair ticks = part.timestamps.getResult<Pair>(0, 2, sizeof(std::uint64_t), flags).value;
  return context_->queue.seconds_between(ticks[0], ticks[1]);
}

double Recording::run() {
  return translating_errors("run the recorded calls", [&] {
    if (!is_written_) write_parts();
    double seconds = 0;
    // Waiting for each part lets other programs, such as the desktop, have the GPU in between.
    for (Part& part : parts_) {
      if (&part != &parts_.front()) interrupt_.throw_if_requested();
      seconds += run_part(part);
    }
    context_->instance->check_validation();
    return seconds;
  });
}

}  // namespace foveal::vulkan
