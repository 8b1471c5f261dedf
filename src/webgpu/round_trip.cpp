#include "webgpu/round_trip.hpp"

#include <utility>
#include <vector>

#include "webgpu/binding.hpp"
#include "webgpu/buffer.hpp"

namespace foveal::webgpu {
namespace {

WGPUBuffer handle_of(const core::Tensor& twin) {
  return dynamic_cast<const Buffer&>(*twin.buffer).handle();
}

}  // namespace

void RoundTrip::upload(const core::Tensor& source, const core::Tensor& twin) {
  constexpr std::size_t large_bytes = std::size_t{4} << 20U;
  std::span<const std::byte> bytes(source.host_address({}),
                                   static_cast<std::size_t>(twin.span().end));
  std::vector<std::byte> gathered;
  if (source.strides != twin.strides || bytes.size() % 4 != 0) {
    gathered.resize(core::staged_bytes(twin));
    device_.copier().copy(source, core::stored_at(gathered.data(), twin));
    bytes = gathered;
  }
  context_.checked("write a buffer", [&] {
    context_.api.QueueWriteBuffer(context_.queue(), handle_of(twin), 0, bytes.data(), bytes.size());
  });
  if (bytes.size() < large_bytes) return;
  // It crosses the bus while the host gathers the next.
  context_.api.QueueSubmitForIndex(context_.queue(), 0, nullptr);
  device_.interrupt().throw_if_requested();
}

void RoundTrip::start(core::Bindings calls, std::span<core::Tensor> results) {
  results_ = results;
  std::uint64_t bytes = 0;
  for (const core::Tensor& result : results) bytes += core::staged_bytes(result);
  Readback* readback = results.empty() ? nullptr : &readback_.emplace(context_, bytes);

  auto groups = plan::submissions_of<Binding>(calls, device_.capabilities().slice_seconds);
  if (groups.empty()) groups.emplace_back();
  for (const auto& slices : groups) {
    if (&slices != &groups.front()) {
      context_.wait(submission_);
      device_.interrupt().throw_if_requested();
    }
    submission_ = context_.submit("run a call", [&](WGPUCommandEncoder encoder) {
      record_pass(context_, encoder, slices);
      if (&slices != &groups.back()) return;
      std::uint64_t offset_bytes = 0;
      for (const core::Tensor& result : results) {
        context_.api.CommandEncoderCopyBufferToBuffer(encoder, handle_of(result), 0,
                                                      readback->handle(), offset_bytes,
                                                      core::staged_bytes(result));
        offset_bytes += core::staged_bytes(result);
      }
    });
  }
}

void RoundTrip::wait() {
  context_.wait(submission_);
  if (!readback_) return;
  // NOLINTNEXTLINE(*-const-cast): it is only read.
  auto* bytes = const_cast<std::byte*>(readback_->map(submission_));
  for (core::Tensor& result : results_)
    result = core::stored_at(std::exchange(bytes, bytes + core::staged_bytes(result)), result);
}

}  // namespace foveal::webgpu
