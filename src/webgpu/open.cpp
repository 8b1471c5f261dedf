#include "webgpu/open.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.hpp"
#include "webgpu/device.hpp"

namespace foveal::webgpu {
namespace {

struct Adapter {
  Owned<WGPUAdapterImpl> handle;
  AdapterReport report;
};

std::string name_at(std::size_t index) { return core::format("webgpu:{}", index); }

// Left to itself, wgpu-native falls back on OpenGL.
std::vector<Adapter> find_adapters(const Api& api) {
  const WGPUInstanceExtras extras{
      .chain =
          {.sType = static_cast<WGPUSType>(
               WGPUSType_InstanceExtras)},  // NOLINT(*.EnumCastOutOfRange): wgpu-native extends it.
      .backends = WGPUInstanceBackend_Primary};
  const WGPUInstanceDescriptor descriptor{.nextInChain = &extras.chain};
  const auto instance = own(api.CreateInstance(&descriptor), api.InstanceRelease);
  std::vector<WGPUAdapter> handles(api.InstanceEnumerateAdapters(instance.get(), nullptr, nullptr));
  if (!handles.empty()) api.InstanceEnumerateAdapters(instance.get(), nullptr, handles.data());
  std::vector<Adapter> adapters;
  adapters.reserve(handles.size());
  for (WGPUAdapter handle : handles)
    adapters.push_back({own(handle, api.AdapterRelease), report_of(api, handle)});
  std::ranges::stable_sort(adapters, {},
                           [](const Adapter& adapter) { return adapter.report.rank; });
  return adapters;
}

Owned<WGPUDeviceImpl> request_device(const Api& api, WGPUAdapter adapter,
                                     const foveal_device_options& options) {
  WGPULimits limits{};
  api.AdapterGetLimits(adapter, &limits);
  const bool keeps_defaults = (options.without & FOVEAL_FEATURE_HIGHER_LIMITS) != 0;
  if (keeps_defaults) {
    const wgsl::DeviceFacts defaults;
    constexpr std::uint64_t default_buffer_bytes = std::uint64_t{256} << 20U;
    limits.maxComputeInvocationsPerWorkgroup = limits.maxComputeWorkgroupSizeX =
        defaults.max_workgroup_threads;
    limits.maxComputeWorkgroupStorageSize = defaults.max_shared_bytes;
    limits.maxComputeWorkgroupsPerDimension = defaults.max_grid_size;
    limits.maxStorageBuffersPerShaderStage = defaults.bindings.count;
    limits.maxStorageBufferBindingSize = static_cast<std::uint64_t>(defaults.bindings.most_bytes);
    limits.minStorageBufferOffsetAlignment = limits.minUniformBufferOffsetAlignment =
        wgsl::own_alignment_bytes;
    limits.maxBufferSize = default_buffer_bytes;
  }
  const WGPUFeatureName timestamps = WGPUFeatureName_TimestampQuery;
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = api.AdapterHasFeature(adapter, timestamps) != 0 ? 1U : 0U,
      .requiredFeatures = &timestamps,
      .requiredLimits = &limits};

  struct Answer {
    WGPUDevice device = nullptr;
    std::array<char, 1024> message{};
  } answer;
  const auto note = [](WGPURequestDeviceStatus, WGPUDevice device, WGPUStringView message,
                       void* result, void*) {
    auto& filled = *static_cast<Answer*>(result);
    filled.device = device;
    text_of(message).copy(filled.message.data(), filled.message.size() - 1);
  };
  // wgpu-native calls back at once.
  api.AdapterRequestDevice(
      adapter, &descriptor,
      {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = note, .userdata1 = &answer});
  if (answer.device == nullptr)
    core::fail(FOVEAL_ERROR_NO_DEVICE, "WebGPU failed to open a device: {}", answer.message.data());
  return own(answer.device, api.DeviceRelease);
}

}  // namespace

std::vector<core::DeviceInfo> list_devices() {
  std::vector<core::DeviceInfo> infos;
  try {
    for (Adapter& adapter : find_adapters(load_api())) {
      adapter.report.info.name = name_at(infos.size());
      infos.push_back(std::move(adapter.report.info));
    }
  } catch (const core::Error& error) {
    if (error.status() != FOVEAL_ERROR_NO_DEVICE) throw;
  }
  return infos;
}

std::shared_ptr<core::Device> open_device(std::size_t index, const foveal_device_options& options) {
  const Api& api = load_api();
  std::vector<Adapter> adapters = find_adapters(api);
  if (index >= adapters.size()) {
    core::fail(FOVEAL_ERROR_NO_DEVICE, "there is no {}: the number of WebGPU adapters is {}",
               name_at(index), adapters.size());
  }
  auto& [handle, report] = adapters[index];
  return std::make_shared<Device>(
      std::make_shared<Context>(api, request_device(api, handle.get(), options)), name_at(index),
      std::move(report), options);
}

}  // namespace foveal::webgpu
