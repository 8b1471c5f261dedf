// Vulkan-Hpp and VMA, set up to reach the driver only through function pointers found at run time.
#pragma once

#define VK_NO_PROTOTYPES
#define VULKAN_HPP_ENABLE_DYNAMIC_LOADER_TOOL 0  // With it, a host could not pass its own loader.
#define VULKAN_HPP_NAMESPACE \
  foveal_vk  // An engine's may be of another version, in the same program.
#define VULKAN_HPP_NO_CONSTRUCTORS
#define VULKAN_HPP_NO_SETTERS
#define VULKAN_HPP_NO_SMART_HANDLE
#define VULKAN_HPP_NO_SPACESHIP_OPERATOR
#define VMA_VULKAN_VERSION 1002000
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_DYNAMIC_VULKAN_FUNCTIONS 1

#include <foveal/vulkan.h>

namespace foveal_vk {}
namespace vk = foveal_vk;  // Vulkan-Hpp itself says `vk` in places.

#include <vulkan/vulkan_raii.hpp>

// After the Vulkan headers, which it would otherwise configure itself.
#include <vma_names.h>
// And after its new names.
#include <vk_mem_alloc.h>
