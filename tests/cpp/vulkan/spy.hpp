// Stands between Foveal and the driver, to count its calls and to make some of them fail.
#pragma once

#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <map>
#include <string>

namespace foveal::tests {

struct Spy {
  std::map<std::string, int> calls;
  std::map<std::string, VkResult> failures;
  // So many calls that make an object succeed, and then one finds no memory.
  std::int64_t creations_before_failure = -1;
  VkPipelineCache pipeline_cache = VK_NULL_HANDLE;  // That of the last compilation.
};

Spy& spy();

VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL spying_get_instance_proc_addr(VkInstance instance,
                                                                       const char* name);

}  // namespace foveal::tests
