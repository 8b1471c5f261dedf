// Linked into a copy of the command line, this makes a Vulkan driver act as the GPU that
// FOVEAL_EMULATED_GPU names: it reports that GPU's matrices, and gets shaders that emulate them.
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>

#include "core/error.hpp"
#include "vulkan/shader_modules.hpp"
#include "vulkan/spirv.hpp"

namespace foveal::vulkan {
namespace {

struct Gpu {
  std::string_view name;
  std::uint32_t m = 0, n = 0;  // Of a product. Its depth is 16, and it takes m * n / 8 lanes.
  bool holds_whole_rows = false;
  bool flushes_f16 = false;
};

// lavapipe has at most 16 lanes. The narrow ones take the same paths as AMD's 32 do.
constexpr auto gpus = std::to_array<Gpu>({{"rdna3", 16, 16, true},
                                          {"rdna4", 16, 16, false},
                                          {"narrow-rdna3", 16, 8, true},
                                          {"narrow-rdna4", 16, 8, false},
                                          {"xe2", 8, 16, true},
                                          {"arc-a", 8, 8, true},
                                          {.name = "adreno", .flushes_f16 = true}});

const Gpu& emulated_gpu() {
  const char* name = std::getenv("FOVEAL_EMULATED_GPU");  // NOLINT(concurrency-mt-unsafe)
  const auto found =
      std::ranges::find(gpus, std::string_view(name != nullptr ? name : ""), &Gpu::name);
  core::require(found != gpus.end(), "FOVEAL_EMULATED_GPU names no GPU");
  return *found;
}

PFN_vkGetInstanceProcAddr real_find;
PFN_vkGetPhysicalDeviceProperties2 real_properties;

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
  if (!emulated_gpu().flushes_f16 || next == nullptr ||
      next->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)
    return;
  next->shaderDenormPreserveFloat16 = VK_FALSE;
  next->shaderDenormFlushToZeroFloat16 = VK_TRUE;
}

PFN_vkVoidFunction emulated_find(VkInstance instance, const char* function) {
  const std::string_view name = function;
  if (name == "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
    return reinterpret_cast<PFN_vkVoidFunction>(emulated_shapes);
  const PFN_vkVoidFunction real = real_find(instance, function);
  if (name != "vkGetPhysicalDeviceProperties2" || real == nullptr) return real;
  real_properties = reinterpret_cast<PFN_vkGetPhysicalDeviceProperties2>(real);
  return reinterpret_cast<PFN_vkVoidFunction>(emulated_properties);
}

// OpQuantizeToF16 flushes subnormals, so one follows each UnpackHalf2x16.
spirv::Words with_flushing(std::span<const std::uint32_t> code) {
  constexpr auto extended = static_cast<spirv::Op>(12);
  constexpr auto quantize = static_cast<spirv::Op>(116);
  constexpr std::uint32_t unpack_half = 62;
  spirv::Words result(code.begin(), code.begin() + spirv::header_words);
  for (const auto& [op, operands] : spirv::instructions_of(code)) {
    if (op != extended || operands[3] != unpack_half) {
      spirv::append(result, op, operands);
      continue;
    }
    const spirv::Id unpacked = result[spirv::id_bound_word]++;
    spirv::append(result, op,
                  std::array{operands[0], unpacked, operands[2], unpack_half, operands[4]});
    spirv::append(result, quantize, std::array{operands[0], operands[1], unpacked});
  }
  return result;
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
  if (shader == plan::Shader::probe_lanes) flavour = Flavour::f16_transposed;
  const Modules& emulated = gpu.holds_whole_rows ? with_whole_rows : with_shared_rows;
  const std::span<const std::uint32_t> code =
      std::ranges::find_if(flavour == Flavour::f16_transposed ? emulated : built,
                           [&](const Module& module) {
                             return module.shader == shader && module.flavour == flavour;
                           })
          ->code;
  if (!gpu.flushes_f16) return code;
  static std::mutex mutex;
  static std::map<const std::uint32_t*, spirv::Words> flushing;
  const std::scoped_lock lock(mutex);
  return flushing.try_emplace(code.data(), with_flushing(code)).first->second;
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
