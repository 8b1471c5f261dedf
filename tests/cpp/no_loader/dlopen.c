/* Preloaded, it makes a machine look as if no Vulkan loader were installed. */
#include <dlfcn.h>
#include <stddef.h>

void* dlopen(const char* file, int mode) {
  (void)file;
  (void)mode;
  return NULL;
}
