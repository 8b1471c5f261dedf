#pragma once

#include <memory>

#include "vulkan/features.hpp"
#include "vulkan/instance.hpp"
#include "vulkan/parameters.hpp"
#include "vulkan/pipelines.hpp"
#include "vulkan/staging.hpp"

namespace foveal::vulkan {

// An open Vulkan device, with all that its buffers, bindings and recordings share. They keep it
// alive.
struct Context {
  Context(std::unique_ptr<Instance> owner, vk::raii::PhysicalDevice chosen, Features wanted);

  std::unique_ptr<Instance> instance;
  vk::raii::PhysicalDevice physical_device;
  Features features;
  vk::raii::Device device;
  Allocator allocator;
  Pipelines pipelines;
  ParameterArena parameters;
  Queue queue;
  Staging staging;
};

}  // namespace foveal::vulkan
