#include "vulkan/recording.hpp"

#include <chrono>
#include <utility>

#include "core/error.hpp"
#include "vulkan/errors.hpp"

namespace foveal::vulkan {

Recording::Recording(std::shared_ptr<Context> context)
    : context_(std::move(context)),
      timestamps_(context_->device.createQueryPool(
          {.queryType = vk::QueryType::eTimestamp, .queryCount = 2})),
      submission_(context_->queue) {}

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

void Recording::write_commands() {
  submission_.record([&](const vk::raii::CommandBuffer& commands) {
    const auto stamp = [&](std::uint32_t query) {
      if (context_->queue.has_timestamps())
        commands.writeTimestamp(vk::PipelineStageFlagBits::eBottomOfPipe, timestamps_, query);
    };
    commands.resetQueryPool(timestamps_, 0, 2);
    stamp(0);
    for (const auto& binding : bindings_) {
      if (&binding != &bindings_.front()) record_barrier(*context_, commands);
      binding->record(commands);
    }
    stamp(1);
  });
  is_written_ = true;
}

double Recording::read_timestamps() const {
  using Pair = std::array<std::uint64_t, 2>;
  const auto flags = vk::QueryResultFlagBits::e64 | vk::QueryResultFlagBits::eWait;
  const Pair ticks = timestamps_.getResult<Pair>(0, 2, sizeof(std::uint64_t), flags).value;
  return context_->queue.seconds_between(ticks[0], ticks[1]);
}

double Recording::run() {
  return translating_errors("run the recorded calls", [&] {
    if (!is_written_) write_commands();
    const auto start = std::chrono::steady_clock::now();
    submission_.run();
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    context_->instance->check_validation();
    return context_->queue.has_timestamps() ? read_timestamps() : waited.count();
  });
}

}  // namespace foveal::vulkan
