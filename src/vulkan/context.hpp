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
  // Makes a device of its own, unless a host brings one. Pipelines are kept in `cache_folder`,
  // unless that is empty.
  Context(std::unique_ptr<Instance> owner, vk::raii::PhysicalDevice chosen, Features usable,
          const store::Path& cache_folder, const foveal_vulkan_host* host = nullptr);

  std::unique_ptr<Instance> instance;
  vk::raii::PhysicalDevice physical_device;
  Features features;
  vk::raii::Device device;
  BorrowedHandle<vk::raii::Device> borrowed_device;
  Allocator allocator;
  Pipelines pipelines;
  ParameterArena parameters;
  Queue queue;
  Staging staging;
};

}  // namespace foveal::vulkan
