// The one place where VMA's own code is compiled.
#define VMA_IMPLEMENTATION
#include "vulkan/api.hpp"
