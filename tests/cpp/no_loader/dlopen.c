/* Preloaded, it makes a machine look as if no Vulkan loader were installed. */
#include <stddef.h>

void* dlopen(const char* name, int flags) {
  (void)name;
  (void)flags;
  return NULL;
}
