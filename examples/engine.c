#include "engine.h"

#include <stdio.h>
#include <stdlib.h>

enum { most_listed = 16 };

void check_vulkan(VkResult result) {
  if (result >= VK_SUCCESS) return;
  (void)fprintf(stderr, "Vulkan failed with %d\n", result);
  exit(1);
}

void engine_find_gpu(engine* self, const char* layer, const char* extension) {
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo create = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &application,
                                       .enabledLayerCount = layer != NULL,
                                       .ppEnabledLayerNames = &layer,
                                       .enabledExtensionCount = extension != NULL,
                                       .ppEnabledExtensionNames = &extension};
  check_vulkan(vkCreateInstance(&create, NULL, &self->instance));
  uint32_t count = 1;
  check_vulkan(vkEnumeratePhysicalDevices(self->instance, &count, &self->gpu));
  check_vulkan(count == 1 ? VK_SUCCESS : VK_ERROR_INITIALIZATION_FAILED);

  VkQueueFamilyProperties families[most_listed];
  count = most_listed;
  vkGetPhysicalDeviceQueueFamilyProperties(self->gpu, &count, families);
  while (count-- > 0) {
    if (families[count].queueFlags & (uint32_t)VK_QUEUE_COMPUTE_BIT) self->queue_family = count;
  }
}

void engine_create_device(engine* self, const VkDeviceCreateInfo* create) {
  check_vulkan(vkCreateDevice(self->gpu, create, NULL, &self->device));
  vkGetDeviceQueue(self->device, self->queue_family, 0, &self->queue);
  const VkPipelineCacheCreateInfo cache = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
  check_vulkan(vkCreatePipelineCache(self->device, &cache, NULL, &self->pipeline_cache));
  const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .queueFamilyIndex = self->queue_family};
  check_vulkan(vkCreateCommandPool(self->device, &pool, NULL, &self->pool));
  const VkCommandBufferAllocateInfo commands = {
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = self->pool,
      .commandBufferCount = 1};
  check_vulkan(vkAllocateCommandBuffers(self->device, &commands, &self->commands));
}

/* Vulkan promises that there is one. A real engine would keep its tensors in device memory. */
static uint32_t mappable_memory_type(VkPhysicalDevice gpu, uint32_t allowed_types) {
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(gpu, &memory);
  uint32_t type = 0;
  while (!(allowed_types >> type & 1U) ||
         !(memory.memoryTypes[type].propertyFlags & (uint32_t)VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
    ++type;
  return type;
}

void* engine_create_buffer(engine* self, VkDeviceSize size_bytes) {
  const VkBufferCreateInfo create = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size = size_bytes,
                                     .usage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  check_vulkan(vkCreateBuffer(self->device, &create, NULL, &self->buffer));
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(self->device, self->buffer, &needs);
  const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo allocate = {
      .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
      .pNext = &flags,
      .allocationSize = needs.size,
      .memoryTypeIndex = mappable_memory_type(self->gpu, needs.memoryTypeBits)};
  void* mapped = NULL;
  check_vulkan(vkAllocateMemory(self->device, &allocate, NULL, &self->memory));
  check_vulkan(vkBindBufferMemory(self->device, self->buffer, self->memory, 0));
  check_vulkan(vkMapMemory(self->device, self->memory, 0, VK_WHOLE_SIZE, 0, &mapped));
  return mapped;
}

void engine_record_barrier(const engine* self) {
  const VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                   .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                   .dstAccessMask = VK_ACCESS_SHADER_READ_BIT |
                                                    VK_ACCESS_SHADER_WRITE_BIT |
                                                    VK_ACCESS_HOST_READ_BIT};
  vkCmdPipelineBarrier(self->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                       VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                       &barrier, 0, NULL, 0, NULL);
}

void engine_run_commands(const engine* self) {
  const VkSubmitInfo submission = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                   .commandBufferCount = 1,
                                   .pCommandBuffers = &self->commands};
  check_vulkan(vkQueueSubmit(self->queue, 1, &submission, VK_NULL_HANDLE));
  check_vulkan(vkQueueWaitIdle(self->queue));
}

void engine_destroy_device(const engine* self) {
  vkDestroyBuffer(self->device, self->buffer, NULL);
  vkFreeMemory(self->device, self->memory, NULL);
  vkDestroyCommandPool(self->device, self->pool, NULL);
  vkDestroyPipelineCache(self->device, self->pipeline_cache, NULL);
  vkDestroyDevice(self->device, NULL);
}
