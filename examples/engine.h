/* The Vulkan objects that an engine has before it meets Foveal. */
#ifndef ENGINE_H
#define ENGINE_H

#include <vulkan/vulkan_core.h>

typedef struct {
  VkInstance instance;
  VkPhysicalDevice gpu;
  uint32_t queue_family;
  VkDevice device;
  VkQueue queue;
  VkPipelineCache pipeline_cache;
  VkCommandPool pool;
  VkCommandBuffer commands;
  VkBuffer buffer;
  VkDeviceMemory memory;
} engine;

/* Exits unless the result is a success. */
void check_vulkan(VkResult result);

/* Sets the instance, the GPU and the queue family. The layer and the extension may be NULL. */
void engine_find_gpu(engine* self, const char* layer, const char* extension);
void engine_create_device(engine* self, const VkDeviceCreateInfo* create);
/* Returns the buffer's memory, mapped. */
void* engine_create_buffer(engine* self, VkDeviceSize size_bytes);
/* Makes what kernels wrote visible to the next ones, and to the host. */
void engine_record_barrier(const engine* self);
void engine_run_commands(const engine* self);
void engine_destroy_device(const engine* self);

#endif
