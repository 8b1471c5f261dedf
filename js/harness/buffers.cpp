// The checks validate operations themselves, so a buffer's handle has to be a C++ object.
#include <foveal/foveal.h>

#include "planner/abi/foreign_buffer.hpp"

// In c_abi.mjs, which knows a buffer by its handle.
extern "C" foveal_status harness_create_buffer(foveal_device* device, std::uint64_t size_bytes,
                                               foveal_buffer* buffer);
extern "C" void harness_release(void* handle);

foveal_status foveal_create_buffer(foveal_device* device, uint64_t size_bytes,
                                   foveal_buffer** buffer) {
  auto handle =
      std::make_unique<foveal_buffer>(std::make_shared<foveal::web::ForeignBuffer>(0, size_bytes));
  const foveal_status status = harness_create_buffer(device, size_bytes, handle.get());
  *buffer = status == FOVEAL_OK ? handle.release() : nullptr;
  return status;
}

void foveal_release_buffer(foveal_buffer* buffer) {
  harness_release(buffer);
  delete buffer;
}
