// What an adapter and its device say of themselves.
#pragma once

#include "core/backend.hpp"
#include "webgpu/context.hpp"
#include "wgsl/facts.hpp"

namespace foveal::webgpu {

struct AdapterReport {
  core::DeviceInfo info;    // Without its name.
  wgsl::DeviceFacts facts;  // Without the limits.
  int rank = 0;             // The best has the lowest.
};

AdapterReport report_of(const Api& api, WGPUAdapter adapter);

wgsl::DeviceFacts with_limits(wgsl::DeviceFacts facts, const WGPULimits& limits);

}  // namespace foveal::webgpu
