#include "vulkan/open.hpp"

#include <utility>

#include "core/error.hpp"
#include "vulkan/device.hpp"
#include "vulkan/errors.hpp"

namespace foveal::vulkan {
namespace {

std::string name_at(std::size_t index) { return core::format("vulkan:{}", index); }

struct Drivers {
  std::unique_ptr<Instance> instance;
  std::vector<vk::raii::PhysicalDevice> devices;
};

Drivers start_drivers(bool validate) {
  auto instance = std::make_unique<Instance>(validate);
  std::vector<vk::raii::PhysicalDevice> devices = instance->usable_devices();
  return {std::move(instance), std::move(devices)};
}

// With no devices where there is no loader or no driver.
Drivers start_any_drivers() {
  try {
    return translating_errors("list its devices", [] { return start_drivers(false); });
  } catch (const core::Error& error) {
    if (error.status() != FOVEAL_ERROR_NO_DEVICE) throw;
    return {};
  }
}

std::shared_ptr<core::Device> open_among(Drivers drivers, std::size_t index,
                                         const foveal_device_options& options) {
  if (index >= drivers.devices.size()) {
    core::fail(FOVEAL_ERROR_NO_DEVICE,
               "there is no {}: the number of devices with Vulkan 1.2 and buffer addresses is {}",
               name_at(index), drivers.devices.size());
  }
  vk::raii::PhysicalDevice& device = drivers.devices[index];
  Features features = worth_using(supported_features(device), options);
  features.pipeline_robustness = false;  // Robust access is off anyway.
  core::DeviceInfo info = describe(device, name_at(index));
  auto context = std::make_shared<Context>(std::move(drivers.instance), std::move(device), features,
                                           store::cache_folder(options));
  return std::make_shared<Device>(std::move(context), std::move(info), options);
}

}  // namespace

std::vector<core::DeviceInfo> list_devices() {
  const Drivers drivers = start_any_drivers();
  std::vector<core::DeviceInfo> infos;
  infos.reserve(drivers.devices.size());
  for (const auto& device : drivers.devices)
    infos.push_back(describe(device, name_at(infos.size())));
  return infos;
}

std::shared_ptr<core::Device> open_device(std::size_t index, const foveal_device_options& options) {
  return translating_errors("find a driver and open a device", [&] {
    return open_among(start_drivers(options.validate), index, options);
  });
}

std::shared_ptr<core::Device> open_best_gpu(const foveal_device_options& options) {
  Drivers drivers = start_any_drivers();
  if (drivers.devices.empty() || describe(drivers.devices.front(), {}).is_software) return nullptr;
  // The layer is asked for only now, as a machine without a GPU need not have it.
  if (options.validate) return open_device(0, options);
  return translating_errors("open a device",
                            [&] { return open_among(std::move(drivers), 0, options); });
}

}  // namespace foveal::vulkan
