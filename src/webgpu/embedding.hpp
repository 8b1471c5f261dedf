// The back end's door for a host that owns its device: what foveal/webgpu.h offers.
#pragma once

#include <foveal/webgpu.h>

#include <cstdint>
#include <memory>

#include "core/backend.hpp"

namespace foveal::webgpu {

std::shared_ptr<core::Device> adopt_device(const foveal_webgpu_host& host,
                                           const foveal_device_options& options);
std::shared_ptr<core::Buffer> adopt_buffer(core::Device& device, WGPUBufferImpl* handle);

void record_slice(WGPUComputePassEncoderImpl* pass, const core::Binding& binding,
                  std::uint32_t slice);

}  // namespace foveal::webgpu
