#include "vulkan/round_trip.hpp"

#include "vulkan/binding.hpp"
#include "vulkan/buffer.hpp"
#include "vulkan/errors.hpp"

namespace foveal::vulkan {
namespace {

vk::Buffer handle_of(const core::Tensor& twin) {
  return dynamic_cast<const Buffer&>(*twin.buffer).handle();
}

}  // namespace

RoundTrip::RoundTrip(const Device& device, std::uint64_t staged_bytes)
    : device_(device), area_(device.context()->staging.lease(staged_bytes)) {}

// After a failure, the device may still be using the memory that is about to be given back.
RoundTrip::~RoundTrip() {
  for (Submission& submission : area_->submissions) {
    try {
      submission.wait();
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): the next call reports a loss.
    }
  }
}

Submission& RoundTrip::next_submission() { return area_->submissions.at(submissions_++ % 2); }

void RoundTrip::record_uploads(const vk::raii::CommandBuffer& commands) {
  if (uploads_.empty()) return;
  for (const auto& [destination, region] : uploads_)
    commands.copyBuffer(area_->memory.buffer(), destination, region);
  record_full_barrier(commands);
  uploads_.clear();
}

// They take the place of the uploads, which are done by then.
void RoundTrip::record_downloads(const vk::raii::CommandBuffer& commands,
                                 std::span<core::Tensor> results) {
  if (!results.empty()) record_full_barrier(commands);
  std::uint64_t offset_bytes = 0;
  for (core::Tensor& result : results) {
    const vk::BufferCopy region{.dstOffset = offset_bytes, .size = core::staged_bytes(result)};
    commands.copyBuffer(handle_of(result), area_->memory.buffer(), region);
    result = core::stored_at(area_->memory.mapped() + offset_bytes, result);
    offset_bytes += region.size;
  }
}

void RoundTrip::upload(const core::Tensor& source, const core::Tensor& twin) {
  constexpr std::uint64_t large_bytes = std::uint64_t{4} << 20U;
  const vk::BufferCopy region{.srcOffset = staged_bytes_, .size = core::staged_bytes(twin)};
  device_.copier().copy(source, core::stored_at(area_->memory.mapped() + staged_bytes_, twin));
  uploads_.push_back({handle_of(twin), region});
  staged_bytes_ += region.size;
  if (region.size < large_bytes) return;
  translating_errors("write a buffer", [&] {
    Submission& submission = next_submission();
    submission.record([&](const vk::raii::CommandBuffer& commands) { record_uploads(commands); });
    submission.start();
  });
  device_.interrupt().throw_if_requested();
}

void RoundTrip::start(core::Bindings calls, std::span<core::Tensor> results) {
  translating_errors("run a call", [&] {
    auto groups = plan::submissions_of<Binding>(calls, device_.capabilities().slice_seconds);
    if (groups.empty()) groups.emplace_back();
    // Waiting for each group lets other programs, such as the desktop, have the GPU in between.
    for (const auto& slices : groups) {
      if (&slices != &groups.front()) device_.interrupt().throw_if_requested();
      Submission& submission = next_submission();
      submission.record([&](const vk::raii::CommandBuffer& commands) {
        record_uploads(commands);
        record_slices(commands, slices);
        if (&slices == &groups.back()) record_downloads(commands, results);
      });
      submission.start();
      if (&slices != &groups.back()) submission.wait();
    }
  });
}

void RoundTrip::wait() {
  translating_errors("run a call", [&] {
    for (Submission& submission : area_->submissions) submission.wait();
    device_.context()->instance->check_validation();
  });
}

}  // namespace foveal::vulkan
