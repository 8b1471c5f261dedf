/* Preloaded, it is wgpu-native of the version in MOCK_WGPU_VERSION. Any other call is a panic. */
#include <stdint.h>
#include <stdlib.h>

/* NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage): they are looked up. */
uint32_t wgpuGetVersion(void) {
  const char* version = getenv("MOCK_WGPU_VERSION");
  return version != NULL ? (uint32_t)strtoul(version, NULL, 16) : 0;
}

#define FUNCTION(name) \
  void wgpu##name(void) { abort(); }
#include "webgpu/functions.inc"
FUNCTION(ComputePassEncoderSetImmediates)
/* NOLINTEND(readability-identifier-naming,misc-use-internal-linkage) */
