#include "webgpu/embedding.hpp"

#include "core/error.hpp"
#include "webgpu/binding.hpp"
#include "webgpu/device.hpp"

namespace foveal::webgpu {

std::shared_ptr<core::Device> adopt_device(const foveal_webgpu_host& host,
                                           const foveal_device_options& options) {
  core::require(host.adapter != nullptr, "adapter is null");
  core::require(host.device != nullptr, "device is null");
  const auto find = [&](const char* name) { return host.find_function(host.user_data, name); };
  const Api api = host.find_function != nullptr ? api_from(find) : load_api();
  api.DeviceAddRef(host.device);
  const auto context = std::make_shared<Context>(api, own(host.device, api.DeviceRelease));
  return std::make_shared<Device>(context, "webgpu:adopted", report_of(api, host.adapter), options);
}

std::shared_ptr<core::Buffer> adopt_buffer(core::Device& device, WGPUBufferImpl* handle) {
  auto* adopter = dynamic_cast<Device*>(&device);
  core::require(adopter != nullptr, "the device is not one of WebGPU's");
  core::require(handle != nullptr, "the WGPUBuffer is null");
  return adopter->adopt(handle);
}

void record_slice(WGPUComputePassEncoderImpl* pass, const core::Binding& binding,
                  std::uint32_t slice) {
  const auto* bound = dynamic_cast<const Binding*>(&binding);
  core::require(bound != nullptr, "the binding is not for a WebGPU device");
  core::require(pass != nullptr, "the compute pass is null");
  bound->record_slice(pass, slice);
}

}  // namespace foveal::webgpu
