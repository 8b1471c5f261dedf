/* Preloaded, it is a loader of Vulkan 1.0. */
#include <stdint.h>
#include <string.h>

typedef void (*AnyFunction)(void);

static int list_layers(uint32_t* count, void* layers) {
  (void)layers;
  *count = 0;
  return 0;
}

static int list_extensions(const char* layer, uint32_t* count, void* extensions) {
  (void)layer;
  return list_layers(count, extensions);
}

static int create_instance(const void* create, const void* allocator, void* instance) {
  (void)create, (void)allocator, (void)instance;
  return -9; /* VK_ERROR_INCOMPATIBLE_DRIVER */
}

/* NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage): it is looked up. */
AnyFunction vkGetInstanceProcAddr(void* instance, const char* name) {
  (void)instance;
  if (strcmp(name, "vkEnumerateInstanceLayerProperties") == 0) return (AnyFunction)list_layers;
  if (strcmp(name, "vkEnumerateInstanceExtensionProperties") == 0)
    return (AnyFunction)list_extensions;
  return strcmp(name, "vkCreateInstance") == 0 ? (AnyFunction)create_instance : NULL;
}
