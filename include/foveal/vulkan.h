/* Foveal inside an engine that owns its VkDevice. docs/guides/embedding.md walks through it.
 *
 * Foveal destroys none of the engine's objects. Release all of Foveal's handles before the device.
 */
#ifndef FOVEAL_VULKAN_H
#define FOVEAL_VULKAN_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <foveal/foveal.h>
#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct foveal_vulkan_wishes foveal_vulkan_wishes;

/* Adds the features and extensions that Foveal can use on a GPU to the engine's `create`. Feature
 * structs that are in its chain already are changed in place, so they must be writable. The rest
 * lives in `wishes`: keep that until the device is adopted. To see the list, pass an empty struct.
 *
 * Here and below, the instance is for Vulkan 1.2 or later. */
FOVEAL_API foveal_status foveal_vulkan_add_wishes(PFN_vkGetInstanceProcAddr get_instance_proc_addr,
                                                  VkInstance instance,
                                                  VkPhysicalDevice physical_device,
                                                  VkDeviceCreateInfo* create,
                                                  foveal_vulkan_wishes** wishes);
FOVEAL_API void foveal_vulkan_release_wishes(foveal_vulkan_wishes* wishes);

typedef struct foveal_vulkan_host {
  uint32_t struct_size; /* sizeof(foveal_vulkan_host) */
  PFN_vkGetInstanceProcAddr get_instance_proc_addr;
  VkInstance instance;
  VkPhysicalDevice physical_device;
  VkDevice device;
  /* What the device was made with. Foveal uses no more, and needs only bufferDeviceAddress. */
  const VkDeviceCreateInfo* device_create_info;
  VkPipelineCache pipeline_cache; /* Optional. Foveal uses it from several threads at once. */
  /* Foveal never holds a queue. For work of its own, it asks the engine to do a vkQueueSubmit on a
   * queue of this family: while adopting, to measure the matrix units, and after that only in
   * calls that wait for a result, such as foveal_run or foveal_read_buffer. */
  uint32_t queue_family;
  VkResult (*submit)(void* user_data, const VkSubmitInfo* submission, VkFence fence);
  void* user_data;
} foveal_vulkan_host;

/* options may be NULL. Their name and validate are the engine's business, and stay zero. */
FOVEAL_API foveal_status foveal_vulkan_adopt_device(const foveal_vulkan_host* host,
                                                    const foveal_device_options* options,
                                                    foveal_device** device);

/* The buffer has memory bound, VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT, an address that is a
 * multiple of 16 and a size that is one of 4. Reading or writing it from the host needs the
 * transfer usages too. */
FOVEAL_API foveal_status foveal_vulkan_adopt_buffer(foveal_device* device, VkBuffer handle,
                                                    uint64_t size_bytes, foveal_buffer** buffer);

/* Adds a call's dispatches, and the barriers between them, to a command buffer. It never compiles,
 * allocates, submits or waits. It binds its own compute pipeline and descriptor set 0. Barriers
 * before and after are the engine's. Keep the binding until the commands have run. */
FOVEAL_API foveal_status foveal_vulkan_record(VkCommandBuffer commands,
                                              const foveal_binding* binding);
/* One of foveal_slice_count pieces of that. Submit them in order, to one queue. */
FOVEAL_API foveal_status foveal_vulkan_record_slice(VkCommandBuffer commands,
                                                    const foveal_binding* binding, uint32_t slice);

/* For an engine that records each graph anew. A recorder prepares calls as they come, and keeps
 * their parameters, scratch and buffers until it is reset. Like a command pool, it belongs to one
 * thread at a time. Its calls are submitted to one queue, in the order of their recording. */
typedef struct foveal_vulkan_recorder foveal_vulkan_recorder;

/* Ends and submits `commands`, and returns a command buffer that has been begun, or NULL. */
typedef VkCommandBuffer (*foveal_vulkan_next_commands)(void* user_data, VkCommandBuffer commands);

FOVEAL_API foveal_status foveal_vulkan_create_recorder(foveal_device* device,
                                                       foveal_vulkan_recorder** recorder);
/* Like foveal_vulkan_record, but it may compile and allocate. `next`, unless it is NULL, is called
 * between the slices of a long call. If this fails before that, it has recorded nothing. */
FOVEAL_API foveal_status foveal_vulkan_record_call(foveal_vulkan_recorder* recorder,
                                                   VkCommandBuffer commands,
                                                   const foveal_operation* call,
                                                   foveal_vulkan_next_commands next,
                                                   void* user_data);
/* For these two, all that was recorded has run, or never will. */
FOVEAL_API foveal_status foveal_vulkan_reset_recorder(foveal_vulkan_recorder* recorder);
FOVEAL_API void foveal_vulkan_release_recorder(foveal_vulkan_recorder* recorder);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
