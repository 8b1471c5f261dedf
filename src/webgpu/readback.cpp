#include "webgpu/readback.hpp"

#include <atomic>

#include "core/error.hpp"

namespace foveal::webgpu {

Readback::Readback(Context& context, std::uint64_t size_bytes)
    : context_(context),
      size_bytes_(size_bytes),
      buffer_(context.readbacks.lease(size_bytes, [&](std::uint64_t size) {
        return context.create_buffer(size, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
      })) {}

Readback::~Readback() {
  if (is_mapped_) context_.api.BufferUnmap(handle());
}

const std::byte* Readback::map(WGPUSubmissionIndex submission) {
  std::atomic<WGPUMapAsyncStatus> status{};
  const auto note = [](WGPUMapAsyncStatus given, WGPUStringView, void* result, void*) {
    *static_cast<std::atomic<WGPUMapAsyncStatus>*>(result) = given;
  };
  context_.api.BufferMapAsync(
      handle(), WGPUMapMode_Read, 0, size_bytes_,
      {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = note, .userdata1 = &status});
  // Another thread's poll may be the one that calls back.
  while (status == WGPUMapAsyncStatus{}) context_.wait(submission);
  if (status != WGPUMapAsyncStatus_Success)
    core::fail(FOVEAL_ERROR_DEVICE_LOST, "WebGPU failed to read a buffer");
  is_mapped_ = true;
  return static_cast<const std::byte*>(
      context_.api.BufferGetConstMappedRange(handle(), 0, size_bytes_));
}

}  // namespace foveal::webgpu
