// Linked into a copy of the command line, this makes a Vulkan driver act as the GPU that
// FOVEAL_EMULATED_GPU names: it reports that GPU's matrices and arithmetic, and gets shaders that
// emulate them.
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "arithmetic.hpp"
#include "core/error.hpp"
#include "vulkan/shader_modules.hpp"
#include "vulkan/spirv.hpp"

namespace foveal::vulkan {
namespace {

struct Gpu {
  std::string_view name;
  std::uint32_t m = 0, n = 0;  // Of a product. Its depth is 16, and it takes m * n / 8 lanes.
  bool holds_whole_rows = false;
  // For a GPU that differs in its arithmetic instead.
  spirv::Words (*rewrite)(std::span<const std::uint32_t>) = nullptr;
};

// lavapipe has at most 16 lanes. The narrow ones take the same paths as AMD's 32 do.
constexpr auto gpus = std::to_array<Gpu>({{"rdna3", 16, 16, true},
                                          {"rdna4", 16, 16, false},
                                          {"narrow-rdna3", 16, 8, true},
                                          {"narrow-rdna4", 16, 8, false},
                                          {"xe2", 8, 16, true},
                                          {"arc-a", 8, 8, true},
                                          {.name = "adreno", .rewrite = with_flushing},
                                          {.name = "truncating", .rewrite = with_truncation},
                                          {.name = "rdna2", .rewrite = with_plain_dot2}});

const Gpu& emulated_gpu() {
  const char* name = std::getenv("FOVEAL_EMULATED_GPU");  // NOLINT(concurrency-mt-unsafe)
  const auto found =
      std::ranges::find(gpus, std::string_view(name != nullptr ? name : ""), &Gpu::name);
  core::require(found != gpus.end(), "FOVEAL_EMULATED_GPU names no GPU");
  return *found;
}

PFN_vkGetInstanceProcAddr real_find;
PFN_vkGetPhysicalDeviceProperties2 real_properties;
PFN_vkGetPhysicalDeviceFeatures2 real_features;
PFN_vkEnumerateDeviceExtensionProperties real_extensions;
PFN_vkCreateDevice real_create_device;

constexpr VkExtensionProperties dot2_extension{"VK_VALVE_shader_mixed_float_dot_product", 1};

VkResult extensions_with_dot2(VkPhysicalDevice device, const char* layer, std::uint32_t* count,
                              VkExtensionProperties* extensions) {
  const VkResult result = real_extensions(device, layer, count, extensions);
  if (extensions != nullptr) extensions[*count] = dot2_extension;
  ++*count;
  return result;
}

void features_with_dot2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* features) {
  constexpr int dot2_features = 1000673000;
  real_features(device, features);
  auto* next = static_cast<VkBaseOutStructure*>(features->pNext);
  if (next != nullptr && next->sType == dot2_features)
    *reinterpret_cast<VkBool32*>(next + 1) = VK_TRUE;
}

VkResult create_without_dot2(VkPhysicalDevice device, const VkDeviceCreateInfo* given,
                             const VkAllocationCallbacks* allocator, VkDevice* result) {
  std::vector names(given->ppEnabledExtensionNames,
                    given->ppEnabledExtensionNames + given->enabledExtensionCount);
  std::erase(names, std::string_view(std::data(dot2_extension.extensionName)));
  VkDeviceCreateInfo create = *given;
  create.enabledExtensionCount = static_cast<std::uint32_t>(names.size());
  create.ppEnabledExtensionNames = names.data();
  return real_create_device(device, &create, allocator, result);
}

VkResult emulated_shapes(VkPhysicalDevice /*device*/, std::uint32_t* count,
                         VkCooperativeMatrixPropertiesKHR* shapes) {
  *count = 1;
  if (shapes == nullptr) return VK_SUCCESS;
  shapes->MSize = emulated_gpu().m;
  shapes->NSize = emulated_gpu().n;
  shapes->KSize = 16;
  shapes->AType = shapes->BType = VK_COMPONENT_TYPE_FLOAT16_KHR;
  shapes->CType = shapes->ResultType = VK_COMPONENT_TYPE_FLOAT32_KHR;
  shapes->scope = VK_SCOPE_SUBGROUP_KHR;
  return VK_SUCCESS;
}

void emulated_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  real_properties(device, properties);
  auto* next = static_cast<VkPhysicalDeviceFloatControlsProperties*>(properties->pNext);
  if (next == nullptr || next->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)
    return;
  if (emulated_gpu().rewrite == with_truncation) next->shaderRoundingModeRTEFloat16 = VK_FALSE;
  if (emulated_gpu().rewrite != with_flushing) return;
  next->shaderDenormPreserveFloat16 = VK_FALSE;
  next->shaderDenormFlushToZeroFloat16 = VK_TRUE;
}

template <class Function>
PFN_vkVoidFunction wrap(PFN_vkVoidFunction found, Function& real, Function wrapper) {
  real = reinterpret_cast<Function>(found);
  return reinterpret_cast<PFN_vkVoidFunction>(wrapper);
}

PFN_vkVoidFunction emulated_find(VkInstance instance, const char* function) {
  const std::string_view name = function;
  if (name == "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR" &&
      emulated_gpu().rewrite != with_truncation)
    return reinterpret_cast<PFN_vkVoidFunction>(emulated_shapes);
  const PFN_vkVoidFunction found = real_find(instance, function);
  if (found == nullptr) return found;
  if (name == "vkGetPhysicalDeviceProperties2")
    return wrap(found, real_properties, emulated_properties);
  if (emulated_gpu().rewrite != with_plain_dot2) return found;
  if (name == "vkGetPhysicalDeviceFeatures2") return wrap(found, real_features, features_with_dot2);
  if (name == "vkEnumerateDeviceExtensionProperties")
    return wrap(found, real_extensions, extensions_with_dot2);
  return name == "vkCreateDevice" ? wrap(found, real_create_device, create_without_dot2) : found;
}

using Modules = std::initializer_list<Module>;

const Modules built{
#include "shader_modules.inc"
};
const Modules with_shared_rows{
#include "emulated_modules_0.inc"
};
const Modules with_whole_rows{
#include "emulated_modules_1.inc"
};

}  // namespace

std::span<const std::uint32_t> module_code(plan::Shader shader, Flavour flavour) {
  const Gpu& gpu = emulated_gpu();
  // Untransposed, the probe would find the real driver's layout and stop there.
  if (shader == plan::Shader::probe_lanes && gpu.rewrite == nullptr)
    flavour = Flavour::f16_transposed;
  const Modules& emulated = gpu.holds_whole_rows ? with_whole_rows : with_shared_rows;
  const std::span<const std::uint32_t> code =
      std::ranges::find_if(flavour == Flavour::f16_transposed ? emulated : built,
                           [&](const Module& module) {
                             return module.shader == shader && module.flavour == flavour;
                           })
          ->code;
  if (gpu.rewrite == nullptr) return code;
  static std::mutex mutex;
  static std::map<const std::uint32_t*, spirv::Words> changed;
  const std::scoped_lock lock(mutex);
  return changed.try_emplace(code.data(), gpu.rewrite(code)).first->second;
}

}  // namespace foveal::vulkan

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's names.
extern "C" void* __real_dlsym(void* library, const char* name);
extern "C" void* __wrap_dlsym(void* library, const char* name) {
  void* found = __real_dlsym(library, name);
  if (std::string_view(name) != "vkGetInstanceProcAddr") return found;
  foveal::vulkan::real_find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(found);
  return reinterpret_cast<void*>(foveal::vulkan::emulated_find);
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming)
