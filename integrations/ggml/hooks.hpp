// What hooks.patch calls in ggml's Vulkan back end. ggml builds as C++17, so all of the adapter
// does.
#pragma once

#include <memory>

#include "ggml-vulkan-common.h"

struct foveal_vulkan_wishes;

namespace foveal_ggml {

using Wishes = std::shared_ptr<foveal_vulkan_wishes>;

// Before the device is made. Null if Foveal is switched off, or cannot use the GPU.
Wishes add_wishes(const vk_device_struct& gpu, vk::DeviceCreateInfo& create);
// Once it has its compute queue.
void adopt(vk_device_struct& gpu, const vk::DeviceCreateInfo& created, const Wishes& wishes);

bool can_run(const vk_device_struct& gpu, const ggml_tensor& node);
// False leaves that node of the graph to ggml's own kernels.
bool record(ggml_backend_vk_context& backend, vk_context& commands, const ggml_cgraph& graph,
            int index);
// The GPU has finished all that was recorded.
void finish(ggml_backend_vk_context& backend);

}  // namespace foveal_ggml
