// The back end's door for a host that owns its device: what foveal/vulkan.h offers.
#pragma once

#include <foveal/vulkan.h>

#include <cstdint>
#include <memory>

#include "core/backend.hpp"

namespace foveal::vulkan {

// Returns the memory that `create` now points into.
std::shared_ptr<const void> add_wishes(PFN_vkGetInstanceProcAddr get_instance_proc_addr,
                                       VkInstance instance, VkPhysicalDevice physical_device,
                                       VkDeviceCreateInfo& create);

std::shared_ptr<core::Device> adopt_device(const foveal_vulkan_host& host,
                                           const foveal_device_options& options);
std::shared_ptr<core::Buffer> adopt_buffer(const core::Device& device, VkBuffer handle,
                                           std::uint64_t size_bytes);

void require_vulkan(const core::Device& device);
// One for the kernels of that binding's device.
void record_barrier(VkCommandBuffer commands, const core::Binding& binding);
void record_slice(VkCommandBuffer commands, const core::Binding& binding, std::uint32_t slice);

}  // namespace foveal::vulkan
