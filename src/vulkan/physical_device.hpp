// What a physical device says of itself.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include "plan/device/capabilities.hpp"
#include "vulkan/features.hpp"
#include "vulkan/shader_code.hpp"

namespace foveal::vulkan {

using Extensions = std::set<std::string, std::less<>>;

Extensions extensions_of(const vk::raii::PhysicalDevice& device);

// Whether compute shaders get subgroups of a known size, with shuffles and ballots.
bool has_usable_subgroups(const vk::raii::PhysicalDevice& device);
bool can_require_subgroup_size(const vk::raii::PhysicalDevice& device);

// A driver may give more than the largest allocation that it promises.
// The validation layer objects to asking.
std::uint64_t largest_buffer(const vk::raii::PhysicalDevice& device, bool is_validated);

FloatModes float_modes_of(const vk::raii::PhysicalDevice& device);

// Without the lane layouts, which have to be measured.
plan::Capabilities read_capabilities(const vk::raii::PhysicalDevice& device, Features features);

}  // namespace foveal::vulkan
