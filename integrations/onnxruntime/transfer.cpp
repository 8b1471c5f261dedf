#include "transfer.hpp"

#include "memory.hpp"

namespace foveal::ort {
namespace {

bool is_host_memory(const OrtMemoryDevice* memory) {
  return ep_api().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU;
}

bool ORT_API_CALL can_copy(const OrtDataTransferImpl* /*self*/, const OrtMemoryDevice* source,
                           const OrtMemoryDevice* destination) noexcept {
  if (is_plugin_memory(source)) return is_plugin_memory(destination) || is_host_memory(destination);
  return is_host_memory(source) && is_plugin_memory(destination);
}

void download(const void* source, std::span<std::byte> destination) {
  log(ORT_LOGGING_LEVEL_INFO,
      "copies " + std::to_string(destination.size()) + " bytes from the device");
  const auto [block, offset_bytes] = locate(source, destination.size());
  block->read(offset_bytes, destination);
}

void upload(std::span<const std::byte> source, void* destination) {
  log(ORT_LOGGING_LEVEL_INFO, "copies " + std::to_string(source.size()) + " bytes to the device");
  const auto [block, offset_bytes] = locate(destination, source.size());
  block->write(offset_bytes, source);
}

void copy_tensor(const OrtValue* source, OrtValue* destination) {
  const auto size_bytes = get<std::size_t>(api().GetTensorSizeInBytes, source);
  const auto room_bytes = get<std::size_t>(api().GetTensorSizeInBytes, destination);
  if (size_bytes != room_bytes) {
    refuse_argument("a tensor of " + std::to_string(size_bytes) +
                    " bytes cannot be copied to one of " + std::to_string(room_bytes));
  }
  if (size_bytes == 0) return;
  const void* from = get<const void*>(api().GetTensorData, source);
  void* to = get<void*>(api().GetTensorMutableData, destination);
  if (is_host_memory(ep_api().Value_GetMemoryDevice(source))) {
    upload({static_cast<const std::byte*>(from), size_bytes}, to);
  } else if (is_host_memory(ep_api().Value_GetMemoryDevice(destination))) {
    download(from, {static_cast<std::byte*>(to), size_bytes});
  } else if (from != to) {
    // The two may be on different devices.
    std::vector<std::byte> staged(size_bytes);
    download(from, staged);
    upload(staged, to);
  }
}

OrtStatus* ORT_API_CALL copy_tensors(OrtDataTransferImpl* /*self*/, const OrtValue** sources,
                                     OrtValue** destinations, OrtSyncStream** /*streams*/,
                                     std::size_t count) noexcept {
  return guarded([&] {
    for (std::size_t index = 0; index < count; ++index)
      copy_tensor(sources[index], destinations[index]);
  });
}

}  // namespace

OrtDataTransferImpl* new_data_transfer() {
  return new OrtDataTransferImpl{.ort_version_supported = api_version,
                                 .Release = [](OrtDataTransferImpl* self) noexcept { delete self; },
                                 .CanCopy = can_copy,
                                 .CopyTensors = copy_tensors};
}

}  // namespace foveal::ort
