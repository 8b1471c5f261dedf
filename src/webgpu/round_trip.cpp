#include "webgpu/round_trip.hpp"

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
    core::copy_staged(source, core::stored_at(gathered.data(), twin));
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

void RoundTrip::run(core::Bindings calls, std::span<core::Tensor> results) {
  std::vector<std::uint64_t> offsets{0};
  for (const core::Tensor& result : results)
    offsets.push_back(offsets.back() + core::staged_bytes(result));
  Readback* readback = results.empty() ? nullptr : &readback_.emplace(context_, offsets.back());

  auto groups = plan::submissions_of<Binding>(calls, device_.capabilities().slice_seconds);
  if (groups.empty()) groups.emplace_back();
  for (const auto& slices : groups) {
    if (&slices != &groups.front()) device_.interrupt().throw_if_requested();
    context_.run("run a call", [&](WGPUCommandEncoder encoder) {
      record_pass(context_, encoder, slices);
      for (std::size_t index = 0; &slices == &groups.back() && index < results.size(); ++index) {
        context_.api.CommandEncoderCopyBufferToBuffer(encoder, handle_of(results[index]), 0,
                                                      readback->handle(), offsets[index],
                                                      offsets[index + 1] - offsets[index]);
      }
    });
  }
  if (readback == nullptr) return;
  auto* bytes = const_cast<std::byte*>(readback->map());  // NOLINT(*-const-cast): it is only read.
  for (std::size_t index = 0; index < results.size(); ++index)
    results[index] = core::stored_at(bytes + offsets[index], results[index]);
}

}  // namespace foveal::webgpu
