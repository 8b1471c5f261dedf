// Stands between Foveal and the driver, to count its calls and to make some of them fail.
#pragma once

#include <vulkan/vulkan_core.h>

#include <cstddef>
#include <functional>
#include <map>
#include <string>

namespace foveal::tests {

struct Spy {
  std::map<std::string, int> calls;
  std::map<std::string, VkResult> failures;
  VkPipelineCache pipeline_cache = VK_NULL_HANDLE;  // That of the last compilation.
};

Spy& spy();

// Those of this thread's operator new, leaving out the driver's in the calls that are watched.
std::size_t count_allocations(const std::function<void()>& body);

VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL spying_get_instance_proc_addr(VkInstance instance,
                                                                       const char* name);

}  // namespace foveal::tests
