#include "runtime/devices.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "api/boundary.hpp"

using namespace foveal;  // NOLINT(*-using-namespace): the entry points are outside it.
using api::given;

namespace {

void copy_text(const std::string& text, std::span<char> field) {
  text.copy(field.data(), field.size() - 1);
}

void fill(const core::DeviceInfo& source, foveal_device_info& destination) {
  foveal_device_info info{.is_software = source.is_software, .memory_bytes = source.memory_bytes};
  copy_text(source.name, info.name);
  copy_text(source.description, info.description);
  copy_text(source.driver, info.driver);
  core::write_sized_struct(info, destination);
}

void check_range(const core::Buffer& buffer, std::uint64_t offset_bytes, const void* host,
                 std::uint64_t size_bytes) {
  core::require(host != nullptr || size_bytes == 0, "the host pointer is null");
  core::require(
      size_bytes <= buffer.size_bytes() && offset_bytes <= buffer.size_bytes() - size_bytes,
      "{} bytes from byte {} do not fit in a buffer of {} bytes", size_bytes, offset_bytes,
      buffer.size_bytes());
}

}  // namespace

foveal_status foveal_count_devices(uint32_t* count) {
  return api::guarded("devices", [&] {
    given(count, "count") = static_cast<uint32_t>(runtime::list_devices().size());
  });
}

foveal_status foveal_describe_listed_device(uint32_t index, foveal_device_info* info) {
  return api::guarded("devices", [&] {
    const std::vector<core::DeviceInfo> infos = runtime::list_devices();
    core::require(index < infos.size(), "index is {}, but the number of devices is {}", index,
                  infos.size());
    fill(infos[index], given(info, "info"));
  });
}

foveal_status foveal_open_device(const foveal_device_options* options, foveal_device** device) {
  return api::create("device", device,
                     [&] { return runtime::open_device(api::options_or_defaults(options)); });
}

foveal_status foveal_describe_device(const foveal_device* device, foveal_device_info* info) {
  return api::guarded("device",
                      [&] { fill(given(device, "device").object->info(), given(info, "info")); });
}

void foveal_release_device(foveal_device* device) { api::release(device); }

foveal_status foveal_create_buffer(foveal_device* device, uint64_t size_bytes,
                                   foveal_buffer** buffer) {
  return api::create("buffer", buffer,
                     [&] { return given(device, "device").object->create_buffer(size_bytes); });
}

foveal_status foveal_adopt_memory(foveal_device* device, void* memory, uint64_t size_bytes,
                                  foveal_buffer** buffer) {
  return api::create("buffer", buffer, [&] {
    core::Device& owner = *given(device, "device").object;
    core::require(memory != nullptr && reinterpret_cast<std::uintptr_t>(memory) % 16 == 0,
                  "memory is {}, but must be a multiple of 16 other than null", memory);
    auto borrowed = owner.borrow({static_cast<std::byte*>(memory), size_bytes});
    if (!borrowed) {
      core::fail(FOVEAL_ERROR_UNSUPPORTED, "{} cannot work on the host's memory; only the CPU can",
                 owner.info().name);
    }
    return borrowed;
  });
}

foveal_status foveal_write_buffer(foveal_buffer* buffer, uint64_t offset_bytes, const void* source,
                                  uint64_t size_bytes) {
  return api::guarded("buffer", [&] {
    check_range(*given(buffer, "buffer").object, offset_bytes, source, size_bytes);
    buffer->object->write(offset_bytes, {static_cast<const std::byte*>(source), size_bytes});
  });
}

foveal_status foveal_read_buffer(const foveal_buffer* buffer, uint64_t offset_bytes,
                                 void* destination, uint64_t size_bytes) {
  return api::guarded("buffer", [&] {
    check_range(*given(buffer, "buffer").object, offset_bytes, destination, size_bytes);
    buffer->object->read(offset_bytes, {static_cast<std::byte*>(destination), size_bytes});
  });
}

void foveal_release_buffer(foveal_buffer* buffer) {
  if (buffer != nullptr) buffer->object->has_lost_its_handle = true;
  api::release(buffer);
}
