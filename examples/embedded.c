/* An engine that owns its VkDevice. It records a decode step of four layers into its own command
 * buffer once, and submits that for every token, changing nothing but memory. Then it takes a step
 * as an engine does that records each graph anew. */
#include <foveal/vulkan.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine.h"

enum { layers = 4, q_heads = 8, kv_heads = 2, head_dim = 64, capacity = 512 };

typedef struct {
  float qkv[q_heads + 2 * kv_heads][head_dim]; /* What the engine's projection would write. */
  uint16_t k_cache[kv_heads][capacity][head_dim], v_cache[kv_heads][capacity][head_dim];
  float out[q_heads][head_dim];
} layer_memory;

typedef struct {
  layer_memory layer[layers];
  int32_t length, status;
} engine_memory;

static void check(foveal_status status) {
  if (status == FOVEAL_OK) return;
  (void)fputs(foveal_last_error(), stderr);
  exit(1);
}

static VkResult submit_for_foveal(void* user_data, const VkSubmitInfo* submission, VkFence fence) {
  return vkQueueSubmit(((const engine*)user_data)->queue, 1, submission, fence);
}

static foveal_device* create_shared_device(engine* host) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = host->queue_family,
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
  VkDeviceCreateInfo create = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
  foveal_vulkan_wishes* wishes = NULL;
  check(
      foveal_vulkan_add_wishes(vkGetInstanceProcAddr, host->instance, host->gpu, &create, &wishes));
  engine_create_device(host, &create);

  const foveal_vulkan_host handles = {.struct_size = sizeof handles,
                                      .get_instance_proc_addr = vkGetInstanceProcAddr,
                                      .instance = host->instance,
                                      .physical_device = host->gpu,
                                      .device = host->device,
                                      .device_create_info = &create,
                                      .pipeline_cache = host->pipeline_cache,
                                      .queue_family = host->queue_family,
                                      .submit = submit_for_foveal,
                                      .user_data = host};
  foveal_device* device = NULL;
  check(foveal_vulkan_adopt_device(&handles, NULL, &device));
  foveal_vulkan_release_wishes(wishes);
  return device;
}

static foveal_tensor rows(foveal_buffer* buffer, size_t offset_bytes, foveal_dtype dtype,
                          int64_t heads, int64_t length) {
  return (foveal_tensor){.buffer = buffer,
                         .offset_bytes = offset_bytes,
                         .dtype = dtype,
                         .rank = 4,
                         .shape = {1, heads, length, head_dim}};
}

static foveal_tensor number(foveal_buffer* buffer, size_t offset_bytes) {
  return (foveal_tensor){.buffer = buffer,
                         .offset_bytes = offset_bytes,
                         .dtype = FOVEAL_DTYPE_I32,
                         .rank = 1,
                         .shape = {1}};
}

typedef struct {
  foveal_append append;
  foveal_attend attend;
} layer_calls;

static layer_calls describe_layer(foveal_buffer* buffer, size_t layer) {
  const size_t start = offsetof(engine_memory, layer) + layer * sizeof(layer_memory);
  const size_t qkv = start + offsetof(layer_memory, qkv);
  const size_t head_bytes = sizeof(float[head_dim]);
  const foveal_append append = {
      .operation = FOVEAL_APPEND,
      .k = rows(buffer, qkv + q_heads * head_bytes, FOVEAL_DTYPE_F32, kv_heads, 1),
      .v = rows(buffer, qkv + (q_heads + kv_heads) * head_bytes, FOVEAL_DTYPE_F32, kv_heads, 1),
      .k_cache = rows(buffer, start + offsetof(layer_memory, k_cache), FOVEAL_DTYPE_F16, kv_heads,
                      capacity),
      .v_cache = rows(buffer, start + offsetof(layer_memory, v_cache), FOVEAL_DTYPE_F16, kv_heads,
                      capacity),
      .kv_lengths = number(buffer, offsetof(engine_memory, length)),
      .status = number(buffer, offsetof(engine_memory, status))};
  const foveal_attend attend = {
      .operation = FOVEAL_ATTEND,
      .q = rows(buffer, qkv, FOVEAL_DTYPE_F32, q_heads, 1),
      .k = append.k_cache,
      .v = append.v_cache,
      .out = rows(buffer, start + offsetof(layer_memory, out), FOVEAL_DTYPE_F32, q_heads, 1),
      .kv_lengths = append.kv_lengths,
      .status = append.status};
  return (layer_calls){append, attend};
}

/* With a query of zeros, a layer's result is the mean of its values so far. */
static void decode(const engine* host, engine_memory* memory) {
  for (int token = 0; token < 100; ++token) {
    for (int layer = 0; layer < layers; ++layer)
      memory->layer[layer].qkv[q_heads + kv_heads][0] = (float)(100 * layer + token);
    memory->length = token + 1;
    engine_run_commands(host);
    if (memory->status != 0) exit(1);
    if (token != 9 && token != 99) continue;
    printf("token %d:", token);
    for (int layer = 0; layer < layers; ++layer) printf(" %.1f", memory->layer[layer].out[0][0]);
    printf("\n");
  }
}

static foveal_attend over_first_keys(foveal_attend call, int64_t keys) {
  foveal_tensor* const caches[] = {&call.k, &call.v};
  for (int part = 0; part < 2; ++part) {
    caches[part]->shape[2] = keys;
    caches[part]->strides[1] = (int64_t)capacity * head_dim;
    caches[part]->strides[2] = head_dim;
    caches[part]->strides[3] = 1;
  }
  call.kv_lengths = (foveal_tensor){0};
  return call;
}

/* Nothing is prepared, and the cache's view is as long as the text. */
static void attend_anew(const engine* host, foveal_device* device, foveal_buffer* buffer,
                        int64_t keys) {
  const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check_vulkan(vkResetCommandPool(host->device, host->pool, 0));
  check_vulkan(vkBeginCommandBuffer(host->commands, &begin));
  foveal_vulkan_recorder* recorder = NULL;
  check(foveal_vulkan_create_recorder(device, &recorder));
  for (size_t layer = 0; layer < layers; ++layer) {
    const foveal_attend call = over_first_keys(describe_layer(buffer, layer).attend, keys);
    check(foveal_can_run(device, &call.operation));
    check(foveal_vulkan_record_call(recorder, host->commands, &call.operation, NULL, NULL));
    engine_record_barrier(host);
  }
  check_vulkan(vkEndCommandBuffer(host->commands));
  engine_run_commands(host);
  check(foveal_vulkan_reset_recorder(recorder));
  foveal_vulkan_release_recorder(recorder);
}

int main(void) {
  engine host = {0};
  engine_find_gpu(&host, NULL, NULL);
  foveal_device* device = create_shared_device(&host);
  static const engine_memory zeros;
  engine_memory* memory = engine_create_buffer(&host, sizeof *memory);
  *memory = zeros;
  foveal_buffer* buffer = NULL;
  check(foveal_vulkan_adopt_buffer(device, host.buffer, sizeof *memory, &buffer));

  /* All layers have one signature, and as they run in turn, one scratch. */
  const layer_calls signature = describe_layer(buffer, 0);
  foveal_prepared* append = NULL;
  foveal_prepared* attend = NULL;
  foveal_buffer* scratch = NULL;
  check(foveal_prepare(device, &signature.append.operation, &append));
  check(foveal_prepare(device, &signature.attend.operation, &attend));
  check(foveal_create_buffer(device, foveal_scratch_bytes(attend), &scratch));

  foveal_binding* bindings[layers][2];
  const VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check_vulkan(vkBeginCommandBuffer(host.commands, &begin));
  for (size_t layer = 0; layer < layers; ++layer) {
    const layer_calls calls = describe_layer(buffer, layer);
    check(foveal_bind(append, &calls.append.operation, NULL, 0, &bindings[layer][0]));
    check(foveal_bind(attend, &calls.attend.operation, scratch, 0, &bindings[layer][1]));
    /* The engine's own matrix products would come before and after these. */
    for (int call = 0; call < 2; ++call) {
      check(foveal_vulkan_record(host.commands, bindings[layer][call]));
      engine_record_barrier(&host);
    }
  }
  check_vulkan(vkEndCommandBuffer(host.commands));

  decode(&host, memory);
  attend_anew(&host, device, buffer, 21);
  printf("21 keys: %.1f\n", memory->layer[layers - 1].out[0][0]);

  for (int layer = 0; layer < layers; ++layer) {
    for (int call = 0; call < 2; ++call) foveal_release_binding(bindings[layer][call]);
  }
  foveal_release_prepared(append);
  foveal_release_prepared(attend);
  foveal_release_buffer(scratch);
  foveal_release_buffer(buffer);
  foveal_release_device(device);
  engine_destroy_device(&host);
  vkDestroyInstance(host.instance, NULL);
  return 0;
}
