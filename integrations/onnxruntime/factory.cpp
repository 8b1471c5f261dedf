// The plugin's two entry points, and the factory that they hand out.
#include <algorithm>
#include <array>
#include <cstdio>
#include <span>

#include "memory.hpp"
#include "provider.hpp"
#include "transfer.hpp"

namespace foveal::ort {
namespace {

// ONNX Runtime misses many GPUs that Vulkan finds, software ones among them. So the plugin is
// listed once, beside the CPU, and an option chooses among Foveal's own devices.
OrtStatus* ORT_API_CALL list_devices(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                                     std::size_t hardware_count, OrtEpDevice** listed,
                                     std::size_t room, std::size_t* listed_count) noexcept {
  return guarded([&] {
    *listed_count = 0;
    const std::span all(hardware, hardware_count);
    const auto cpu = std::ranges::find(all, OrtHardwareDeviceType_CPU, api().HardwareDevice_Type);
    if (cpu == all.end() || room == 0) return;
    auto device =
        own(ep_api().ReleaseEpDevice, ep_api().CreateEpDevice, self, *cpu, nullptr, nullptr);
    check(ep_api().EpDevice_AddAllocatorInfo(device.get(), &memory_info()));
    *listed = device.release();
    *listed_count = 1;
  });
}

OrtStatus* ORT_API_CALL create_provider(OrtEpFactory* /*self*/,
                                        const OrtHardwareDevice* const* /*hardware*/,
                                        const OrtKeyValuePairs* const* /*metadata*/,
                                        std::size_t /*hardware_count*/,
                                        const OrtSessionOptions* options, const OrtLogger* logger,
                                        OrtEp** provider) noexcept {
  return guarded([&] { *provider = new_provider(*options, logger); });
}

OrtStatus* ORT_API_CALL create_shared_allocator(OrtEpFactory* /*self*/,
                                                const OrtMemoryInfo* /*info*/,
                                                const OrtKeyValuePairs* /*options*/,
                                                OrtAllocator** allocator) noexcept {
  return guarded([&] { *allocator = new_allocator(nullptr); });
}

OrtStatus* ORT_API_CALL create_transfer(OrtEpFactory* /*self*/,
                                        OrtDataTransferImpl** transfer) noexcept {
  return guarded([&] { *transfer = new_data_transfer(); });
}

// Static, because a tensor that outlives the environment still releases its allocator through it.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it is constant.
constinit OrtEpFactory factory{
    .ort_version_supported = api_version,
    .GetName = [](const OrtEpFactory*) noexcept { return provider_name; },
    .GetVendor = [](const OrtEpFactory*) noexcept { return "Foveal"; },
    .GetSupportedDevices = list_devices,
    .CreateEp = create_provider,
    .ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete_provider(provider); },
    .GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; },
    .GetVersion = [](const OrtEpFactory*) noexcept { return foveal_version(); },
    .CreateAllocator = create_shared_allocator,
    .ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* own) noexcept { delete_allocator(own); },
    .CreateDataTransfer = create_transfer,
    .IsStreamAware = [](const OrtEpFactory*) noexcept { return false; }};

}  // namespace
}  // namespace foveal::ort

#ifdef _WIN32
#define FOVEAL_ENTRY_POINT extern "C" __declspec(dllexport)
#else
#define FOVEAL_ENTRY_POINT extern "C" __attribute__((visibility("default")))
#endif

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
FOVEAL_ENTRY_POINT OrtStatus* CreateEpFactories(const char* /*registered_name*/,
                                                const OrtApiBase* base, const OrtLogger* logger,
                                                OrtEpFactory** factories, std::size_t room,
                                                std::size_t* count) noexcept {
  if (!foveal::ort::connect(*base, logger)) {
    std::array<char, 128> message{};
    static_cast<void>(std::snprintf(message.data(), message.size(),
                                    "Foveal needs ONNX Runtime 1.24 or later, and this is %s",
                                    base->GetVersionString()));
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.data());
  }
  *count = std::min<std::size_t>(room, 1);
  std::fill_n(factories, *count, &foveal::ort::factory);
  return nullptr;
}

FOVEAL_ENTRY_POINT OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) noexcept {
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
