#include "webgpu/adapter.hpp"

#include <algorithm>
#include <string>

#include "core/text.hpp"

namespace foveal::webgpu {
namespace {

int rank_of(WGPUAdapterType type) {
  if (type == WGPUAdapterType_DiscreteGPU) return 0;
  if (type == WGPUAdapterType_IntegratedGPU) return 1;
  return type == WGPUAdapterType_CPU ? 3 : 2;
}

std::pair<plan::Driver, const char*> driver_of(WGPUBackendType type) {
  if (type == WGPUBackendType_Vulkan) return {plan::Driver::vulkan, "Vulkan"};
  if (type == WGPUBackendType_Metal) return {plan::Driver::metal, "Metal"};
  if (type == WGPUBackendType_D3D12) return {plan::Driver::direct3d, "Direct3D 12"};
  return {plan::Driver::unknown, "another API"};
}

}  // namespace

AdapterReport report_of(const Api& api, WGPUAdapter adapter) {
  WGPUAdapterInfo info{};
  api.AdapterGetInfo(adapter, &info);
  const auto free_members = [&](const WGPUAdapterInfo* filled) {
    api.AdapterInfoFreeMembers(*filled);
  };
  const std::unique_ptr<const WGPUAdapterInfo, decltype(free_members)> members(&info, free_members);
  const auto [driver, driver_name] = driver_of(info.backendType);
  const bool is_software = info.adapterType == WGPUAdapterType_CPU;
  // Metal gives no vendor's number, and Mesa's driver for Apple gives its own.
  const plan::Vendor vendor = text_of(info.device).starts_with("Apple")
                                  ? plan::Vendor::apple
                                  : plan::vendor_with_id(info.vendorID);
  return {.info = {.description = std::string(text_of(info.device)),
                   .driver = core::format("wgpu-native on {}, {}", driver_name,
                                          text_of(info.description)),
                   .is_software = is_software},
          .facts = {.vendor = wgsl::name_of(vendor), .is_software = is_software, .driver = driver},
          .rank = rank_of(info.adapterType)};
}

wgsl::DeviceFacts with_limits(wgsl::DeviceFacts facts, const WGPULimits& limits) {
  facts.max_workgroup_threads =
      std::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX);
  facts.max_shared_bytes = limits.maxComputeWorkgroupStorageSize;
  facts.max_grid_size = limits.maxComputeWorkgroupsPerDimension;
  facts.bindings = {limits.maxStorageBuffersPerShaderStage,
                    static_cast<std::int64_t>(limits.maxStorageBufferBindingSize),
                    limits.minStorageBufferOffsetAlignment};
  return facts;
}

}  // namespace foveal::webgpu
