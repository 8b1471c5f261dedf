#pragma once

#include <memory>

#include "webgpu/context.hpp"

namespace foveal::webgpu {

// For wgsl::DeviceFacts. js/src/probe.ts does the same in a browser.
double probe_workgroups_per_second(const std::shared_ptr<Context>& context);

}  // namespace foveal::webgpu
