// The engine has a VMA of its own, which must not collide with that in Foveal.
#define VMA_IMPLEMENTATION
#include <vk_mem_alloc.h>
