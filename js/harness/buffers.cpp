// The checks validate operations themselves, so a buffer's handle has to hold a C++ object.
#include <foveal/foveal.hpp>

#include "core/buffer.hpp"

// In c_abi.mjs, which knows a buffer by its handle.
extern "C" foveal_status harness_create_buffer(foveal_device* device, std::uint64_t size_bytes,
                                               foveal_buffer* buffer);
extern "C" void harness_release(void* handle);

namespace {

// Its memory lasts as long as its handle.
class ImportedBuffer final : public foveal::core::Buffer {
 public:
  ImportedBuffer(foveal_buffer* handle, std::uint64_t size_bytes)
      : handle_(handle), size_bytes_(size_bytes) {}

  [[nodiscard]] std::uint64_t size_bytes() const override { return size_bytes_; }
  void write(std::uint64_t offset_bytes, std::span<const std::byte> source) override {
    foveal::detail::check(foveal_write_buffer(handle_, offset_bytes, source.data(), source.size()));
  }
  void read(std::uint64_t offset_bytes, std::span<std::byte> destination) const override {
    foveal::detail::check(
        foveal_read_buffer(handle_, offset_bytes, destination.data(), destination.size()));
  }

 private:
  foveal_buffer* handle_;
  std::uint64_t size_bytes_;
};

}  // namespace

foveal_status foveal_create_buffer(foveal_device* device, uint64_t size_bytes,
                                   foveal_buffer** buffer) {
  auto handle = std::make_unique<foveal_buffer>();
  handle->object = std::make_shared<ImportedBuffer>(handle.get(), size_bytes);
  const foveal_status status = harness_create_buffer(device, size_bytes, handle.get());
  *buffer = status == FOVEAL_OK ? handle.release() : nullptr;
  return status;
}

void foveal_release_buffer(foveal_buffer* buffer) {
  harness_release(buffer);
  delete buffer;
}
