/* Prepares and records a decode step once, then runs it again as the cache grows. */
#include <foveal/foveal.h>
#include <stdio.h>
#include <stdlib.h>

enum { capacity = 1000, head_dim = 64 };

/* Everything lives in one buffer. */
typedef struct {
  float q[head_dim], k[capacity][head_dim], v[capacity][head_dim], out[head_dim];
  int32_t length;
} memory_layout;

static void check(foveal_status status) {
  if (status == FOVEAL_OK) return;
  (void)fputs(foveal_last_error(), stderr);
  exit(1);
}

static foveal_tensor rows(foveal_buffer* buffer, size_t offset_bytes, int64_t count) {
  return (foveal_tensor){.buffer = buffer,
                         .offset_bytes = offset_bytes,
                         .dtype = FOVEAL_DTYPE_F32,
                         .rank = 4,
                         .shape = {1, 1, count, head_dim}};
}

int main(void) {
  /* With a query of zeros, the result is the mean of the visible rows of V. */
  static memory_layout memory;
  for (int key = 0; key < capacity; ++key) memory.v[key][0] = (float)key;

  foveal_device* device = NULL;
  foveal_buffer* buffer = NULL;
  check(foveal_open_device(NULL, &device));
  check(foveal_create_buffer(device, sizeof memory, &buffer));
  check(foveal_write_buffer(buffer, 0, &memory, sizeof memory));

  const foveal_attend step = {
      .operation = FOVEAL_ATTEND,
      .q = rows(buffer, offsetof(memory_layout, q), 1),
      .k = rows(buffer, offsetof(memory_layout, k), capacity),
      .v = rows(buffer, offsetof(memory_layout, v), capacity),
      .out = rows(buffer, offsetof(memory_layout, out), 1),
      .kv_lengths = {.buffer = buffer,
                     .offset_bytes = offsetof(memory_layout, length),
                     .dtype = FOVEAL_DTYPE_I32,
                     .rank = 1,
                     .shape = {1}},
  };
  foveal_prepared* prepared = NULL;
  foveal_buffer* scratch = NULL;
  foveal_binding* binding = NULL;
  foveal_recording* recording = NULL;
  check(foveal_prepare(device, &step.operation, &prepared));
  check(foveal_create_buffer(device, foveal_scratch_bytes(prepared), &scratch));
  check(foveal_bind(prepared, &step.operation, scratch, 0, &binding));
  check(foveal_create_recording(device, &recording));
  check(foveal_record(recording, binding));

  for (int32_t length = 10; length <= capacity; length *= 10) {
    float mean = 0;
    check(foveal_write_buffer(buffer, offsetof(memory_layout, length), &length, sizeof length));
    check(foveal_run_recording(recording, NULL));
    check(foveal_read_buffer(buffer, offsetof(memory_layout, out), &mean, sizeof mean));
    printf("%d keys: %.1f\n", length, mean);
  }

  foveal_release_recording(recording);
  foveal_release_binding(binding);
  foveal_release_buffer(scratch);
  foveal_release_prepared(prepared);
  foveal_release_buffer(buffer);
  foveal_release_device(device);
  return 0;
}
