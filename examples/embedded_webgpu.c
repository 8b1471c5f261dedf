/* An engine that owns its WGPUDevice and buffers records a decode step into its own compute pass.
 */
#include <foveal/webgpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <wgpu.h>

enum { capacity = 1000, head_dim = 64 };

static void check(foveal_status status) {
  if (status == FOVEAL_OK) return;
  (void)fputs(foveal_last_error(), stderr);
  exit(1);
}

static void keep_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message,
                        void* host, void* unused) {
  (void)status, (void)message, (void)unused;
  ((foveal_webgpu_host*)host)->device = device;
}

/* With WebGPU's default limits, and no features. wgpu-native calls back at once. */
static foveal_webgpu_host start_engine(void) {
  foveal_webgpu_host host = {.struct_size = sizeof host};
  WGPUInstance instance = wgpuCreateInstance(NULL);
  const WGPUInstanceEnumerateAdapterOptions options = {.backends = WGPUInstanceBackend_Primary};
  WGPUAdapter adapters[16];
  const size_t count = wgpuInstanceEnumerateAdapters(instance, &options, NULL);
  if (count == 0 || count > sizeof adapters / sizeof(WGPUAdapter)) exit(1);
  wgpuInstanceEnumerateAdapters(instance, &options, adapters);
  host.adapter = adapters[0];
  wgpuAdapterRequestDevice(
      host.adapter, NULL,
      (WGPURequestDeviceCallbackInfo){
          .mode = WGPUCallbackMode_AllowSpontaneous, .callback = keep_device, .userdata1 = &host});
  return host;
}

/* A new buffer of the engine's is full of zeros. */
static foveal_buffer* adopted(foveal_device* foveal, WGPUDevice device, uint64_t size_bytes) {
  const WGPUBufferDescriptor descriptor = {
      .usage = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst,
      .size = size_bytes};
  WGPUBuffer handle = wgpuDeviceCreateBuffer(device, &descriptor);
  foveal_buffer* buffer = NULL;
  check(foveal_webgpu_adopt_buffer(foveal, handle, &buffer));
  wgpuBufferRelease(handle);
  return buffer;
}

static foveal_tensor rows(foveal_device* foveal, WGPUDevice device, int64_t count) {
  return (foveal_tensor){
      .buffer = adopted(foveal, device, (uint64_t)count * head_dim * sizeof(float)),
      .dtype = FOVEAL_DTYPE_F32,
      .rank = 4,
      .shape = {1, 1, count, head_dim}};
}

static void submit_step(WGPUDevice device, const foveal_binding* binding) {
  WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device, NULL);
  WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
  /* The engine's projections would go before this, and after. */
  check(foveal_webgpu_record(pass, binding));
  wgpuComputePassEncoderEnd(pass);
  wgpuComputePassEncoderRelease(pass);
  WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
  WGPUQueue queue = wgpuDeviceGetQueue(device);
  wgpuQueueSubmit(queue, 1, &commands);
  wgpuQueueRelease(queue);
  wgpuCommandBufferRelease(commands);
  wgpuCommandEncoderRelease(encoder);
}

int main(void) {
  const foveal_webgpu_host host = start_engine();
  foveal_device* foveal = NULL;
  check(foveal_webgpu_adopt_device(&host, NULL, &foveal));
  const foveal_attend step = {
      .operation = FOVEAL_ATTEND,
      .q = rows(foveal, host.device, 1),
      .k = rows(foveal, host.device, capacity),
      .v = rows(foveal, host.device, capacity),
      .out = rows(foveal, host.device, 1),
      .kv_lengths = {.buffer = adopted(foveal, host.device, 4),
                     .dtype = FOVEAL_DTYPE_I32,
                     .rank = 1,
                     .shape = {1}},
  };
  /* With a query of zeros, the result is the mean of the visible rows of V. */
  static float values[capacity][head_dim];
  for (int key = 0; key < capacity; ++key) values[key][0] = (float)key;
  check(foveal_write_buffer(step.v.buffer, 0, values, sizeof values));

  foveal_prepared* prepared = NULL;
  foveal_binding* binding = NULL;
  check(foveal_prepare(foveal, &step.operation, &prepared));
  foveal_buffer* scratch = adopted(foveal, host.device, foveal_scratch_bytes(prepared));
  check(foveal_bind(prepared, &step.operation, scratch, 0, &binding));

  for (int32_t length = 10; length <= capacity; length *= 10) {
    float mean = 0;
    check(foveal_write_buffer(step.kv_lengths.buffer, 0, &length, sizeof length));
    submit_step(host.device, binding);
    check(foveal_read_buffer(step.out.buffer, 0, &mean, sizeof mean));
    printf("%d keys: %.1f\n", length, mean);
  }

  foveal_buffer* const buffers[] = {step.q.buffer,   step.k.buffer,          step.v.buffer,
                                    step.out.buffer, step.kv_lengths.buffer, scratch};
  for (size_t index = 0; index < sizeof buffers / sizeof(foveal_buffer*); ++index)
    foveal_release_buffer(buffers[index]);
  foveal_release_binding(binding);
  foveal_release_prepared(prepared);
  foveal_release_device(foveal);
  return 0;
}
