#include "spy.hpp"

#include <mutex>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "memory/heap.hpp"

namespace foveal::tests {
namespace {

std::recursive_mutex spy_mutex;  // Kernels are compiled side by side.

// `Real` is the loader's export, which only gives each watched function a type of its own.
template <auto Real>
struct Watched;

template <class Result, class... Arguments, Result (*Real)(Arguments...)>
struct Watched<Real> {
  static inline const char* name = nullptr;

  static Result call(Arguments... arguments) {
    const Unwatched drivers_own;
    const std::scoped_lock lock(spy_mutex);
    ++spy().calls[name];
    if constexpr (std::is_same_v<decltype(Real), PFN_vkCreateComputePipelines>)
      spy().pipeline_cache = std::get<1>(std::tuple(arguments...));
    if constexpr (std::is_same_v<Result, VkResult>) {
      const bool creates = std::string_view(name).starts_with("vkCreate") ||
                           std::string_view(name).starts_with("vkAllocate");
      if (creates && spy().creations_before_failure-- == 0) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
      if (spy().failures.contains(name)) {
        // Work that was submitted has to end, or the test could not clean up after it.
        if (std::string_view(name) == "vkWaitForFences") Real(arguments...);
        return spy().failures[name];
      }
    }
    return Real(arguments...);
  }
};

template <auto Real>
std::pair<std::string, PFN_vkVoidFunction> watch(const char* name) {
  Watched<Real>::name = name;
  return {name, reinterpret_cast<PFN_vkVoidFunction>(Watched<Real>::call)};
}

VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL spying_get_device_proc_addr(VkDevice device,
                                                                     const char* name) {
  const Unwatched table;
#define WATCH(function) watch<function>(#function)
  static const std::map<std::string, PFN_vkVoidFunction> watched{WATCH(vkCreateShaderModule),
                                                                 WATCH(vkCreateDescriptorSetLayout),
                                                                 WATCH(vkCreatePipelineLayout),
                                                                 WATCH(vkCreateComputePipelines),
                                                                 WATCH(vkAllocateMemory),
                                                                 WATCH(vkCreateBuffer),
                                                                 WATCH(vkDestroyBuffer),
                                                                 WATCH(vkMapMemory),
                                                                 WATCH(vkCreateDescriptorPool),
                                                                 WATCH(vkAllocateDescriptorSets),
                                                                 WATCH(vkUpdateDescriptorSets),
                                                                 WATCH(vkCreateCommandPool),
                                                                 WATCH(vkAllocateCommandBuffers),
                                                                 WATCH(vkCreateFence),
                                                                 WATCH(vkCreateQueryPool),
                                                                 WATCH(vkGetDeviceQueue),
                                                                 WATCH(vkQueueSubmit),
                                                                 WATCH(vkWaitForFences),
                                                                 WATCH(vkQueueWaitIdle),
                                                                 WATCH(vkDeviceWaitIdle),
                                                                 WATCH(vkDestroyDevice),
                                                                 WATCH(vkCmdBindPipeline),
                                                                 WATCH(vkCmdBindDescriptorSets),
                                                                 WATCH(vkCmdDispatch),
                                                                 WATCH(vkCmdPipelineBarrier)};
#undef WATCH
  if (std::string_view(name) == "vkGetDeviceProcAddr")
    return reinterpret_cast<PFN_vkVoidFunction>(spying_get_device_proc_addr);
  const auto found = watched.find(name);
  return found != watched.end() ? found->second : vkGetDeviceProcAddr(device, name);
}

}  // namespace

Spy& spy() {
  static Spy state;
  return state;
}

PFN_vkVoidFunction spying_get_instance_proc_addr(VkInstance instance, const char* name) {
  return std::string_view(name) == "vkGetDeviceProcAddr"
             ? spying_get_device_proc_addr(nullptr, name)
             : vkGetInstanceProcAddr(instance, name);
}

}  // namespace foveal::tests
