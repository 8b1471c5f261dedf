/* Foveal inside an engine that owns its WGPUDevice. docs/guides/webgpu.md walks through it.
 *
 * The engine uses wgpu-native 27. Foveal keeps a reference to each of its objects that it is given.
 * wgpu-native aborts if a buffer that a submission uses is mapped or destroyed, so only release
 * them. It also has one stack of error scopes for a device. Foveal uses that in every call but the
 * two that record, so no other thread of the engine may rely on a scope meanwhile.
 */
#ifndef FOVEAL_WEBGPU_H
#define FOVEAL_WEBGPU_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <foveal/foveal.h>

#ifdef __cplusplus
extern "C" {
#endif

/* WGPUDevice and its like are pointers to these, wherever the engine keeps its webgpu.h. */
struct WGPUAdapterImpl;
struct WGPUBufferImpl;
struct WGPUComputePassEncoderImpl;
struct WGPUDeviceImpl;

typedef void (*foveal_webgpu_function)(void);

/* Foveal needs no feature, and no limit above the default. It is faster, or takes larger tensors,
 * with a higher maxComputeWorkgroupStorageSize, maxStorageBuffersPerShaderStage and
 * maxStorageBufferBindingSize. */
typedef struct foveal_webgpu_host {
  uint32_t struct_size;            /* sizeof(foveal_webgpu_host) */
  struct WGPUAdapterImpl* adapter; /* The device's own, for the vendor's name. */
  struct WGPUDeviceImpl* device;
  /* Gives the engine's function of a name such as "wgpuDeviceCreateBuffer", or NULL if it has none.
   * With "wgpuGetVersion", another version of wgpu-native is refused. If this member is NULL, they
   * are those of the shared library wgpu_native, which is right if the engine links to that. */
  foveal_webgpu_function (*find_function)(void* user_data, const char* name);
  void* user_data;
} foveal_webgpu_host;

/* options may be NULL. Their name and validate are the engine's business, and stay zero. */
FOVEAL_API foveal_status foveal_webgpu_adopt_device(const foveal_webgpu_host* host,
                                                    const foveal_device_options* options,
                                                    foveal_device** device);

/* The buffer has WGPUBufferUsage_Storage, and a size that is a multiple of 4. Reading it from the
 * host needs CopySrc too, and writing it both copy usages. */
FOVEAL_API foveal_status foveal_webgpu_adopt_buffer(foveal_device* device,
                                                    struct WGPUBufferImpl* handle,
                                                    foveal_buffer** buffer);

/* Adds a call's dispatches to a compute pass. It never compiles, submits or waits, and creates no
 * object. It sets its own pipeline and bind group 0. */
FOVEAL_API foveal_status foveal_webgpu_record(struct WGPUComputePassEncoderImpl* pass,
                                              const foveal_binding* binding);
/* One of foveal_slice_count pieces of that. Submit them in order. */
FOVEAL_API foveal_status foveal_webgpu_record_slice(struct WGPUComputePassEncoderImpl* pass,
                                                    const foveal_binding* binding, uint32_t slice);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
