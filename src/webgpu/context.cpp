#include "webgpu/context.hpp"

#include <array>
#include <string_view>
#include <utility>

#include "core/error.hpp"

namespace foveal::webgpu {
namespace {

struct Complaint {
  WGPUErrorType type = WGPUErrorType_NoError;
  std::array<char, 2048> message{};  // Of fixed size, as no exception may cross the library.
};

class ErrorScope {
 public:
  ErrorScope(const Context& context, WGPUErrorFilter filter, Complaint& complaint)
      : context_(context), complaint_(complaint) {
    context.api.DevicePushErrorScope(context.device(), filter);
  }
  ErrorScope(const ErrorScope&) = delete;
  ErrorScope& operator=(const ErrorScope&) = delete;

  // wgpu-native calls back at once.
  ~ErrorScope() {
    const auto note = [](WGPUPopErrorScopeStatus, WGPUErrorType type, WGPUStringView message,
                         void* result, void*) {
      auto& complaint = *static_cast<Complaint*>(result);
      if (type == WGPUErrorType_NoError || complaint.type != WGPUErrorType_NoError) return;
      complaint.type = type;
      text_of(message).copy(complaint.message.data(), complaint.message.size() - 1);
    };
    context_.api.DevicePopErrorScope(
        context_.device(),
        {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = note, .userdata1 = &complaint_});
  }

 private:
  const Context& context_;
  Complaint& complaint_;
};

// wgpu-native may report either of these as a validation error, and only its words tell them apart.
foveal_status status_of(const Complaint& complaint) {
  const auto says = [&](const char* words) {
    return std::string_view(complaint.message.data()).find(words) != std::string_view::npos;
  };
  if (complaint.type == WGPUErrorType_OutOfMemory || says("Not enough memory"))
    return FOVEAL_ERROR_OUT_OF_MEMORY;
  return says("device is lost") ? FOVEAL_ERROR_DEVICE_LOST : FOVEAL_ERROR_INTERNAL;
}

}  // namespace

Context::Context(const Api& functions, Owned<WGPUDeviceImpl> device)
    : api(functions),
      device_(std::move(device)),
      queue_(own(api.DeviceGetQueue(device_.get()), api.QueueRelease)) {
  api.DeviceGetLimits(device_.get(), &limits_);
}

void Context::checked(const char* what, const std::function<void()>& body) {
  Complaint complaint;
  {
    const std::scoped_lock lock(scope_mutex_);
    const ErrorScope mistakes(*this, WGPUErrorFilter_Validation, complaint);
    const ErrorScope memory(*this, WGPUErrorFilter_OutOfMemory, complaint);
    body();
  }
  if (complaint.type == WGPUErrorType_NoError) return;
  core::fail(status_of(complaint), "WebGPU failed to {}: {}", what, complaint.message.data());
}

Owned<WGPUBufferImpl> Context::create_buffer(std::uint64_t size_bytes, WGPUBufferUsage usage) {
  if (size_bytes > limits_.maxBufferSize) {
    core::fail(FOVEAL_ERROR_OUT_OF_MEMORY,
               "{} bytes are past the device's limit: its maxBufferSize is {}", size_bytes,
               limits_.maxBufferSize);
  }
  Owned<WGPUBufferImpl> buffer(nullptr, api.BufferRelease);
  const WGPUBufferDescriptor descriptor{.usage = usage, .size = size_bytes};
  checked("create a buffer", [&] { buffer.reset(api.DeviceCreateBuffer(device(), &descriptor)); });
  return buffer;
}

WGPUSubmissionIndex Context::submit(const char* what, const Encode& encode) {
  // wgpu-native aborts if it is given broken commands, so they are checked first.
  Owned<WGPUCommandBufferImpl> commands(nullptr, api.CommandBufferRelease);
  checked(what, [&] {
    const Owned<WGPUCommandEncoderImpl> encoder =
        own(api.DeviceCreateCommandEncoder(device(), nullptr), api.CommandEncoderRelease);
    encode(encoder.get());
    commands.reset(api.CommandEncoderFinish(encoder.get(), nullptr));
  });
  const std::array all{commands.get()};
  return api.QueueSubmitForIndex(queue(), all.size(), all.data());
}

}  // namespace foveal::webgpu
