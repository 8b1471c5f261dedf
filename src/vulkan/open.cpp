#include "vulkan/open.hpp"

#include <utility>

#include "core/error.hpp"
#include "vulkan/device.hpp"
#include "vulkan/errors.hpp"

namespace foveal::vulkan {
namespace {

std::string name_at(std::size_t index) { return core::format("vulkan:{}", index); }

}  // namespace

std::vector<core::DeviceInfo> list_devices() {
  std::vector<core::DeviceInfo> infos;
  try {
    translating_errors("list its devices", [&] {
      const Instance instance(false);
      for (const auto& device : instance.usable_devices())
        infos.push_back(describe(device, name_at(infos.size())));
    });
  } catch (const core::Error& error) {
    if (error.status() != FOVEAL_ERROR_NO_DEVICE) throw;
  }
  return infos;
}

std::shared_ptr<core::Device> open_device(std::size_t index, const foveal_device_options& options) {
  return translating_errors("find a driver and open a device", [&] {
    auto instance = std::make_unique<Instance>(options.validate);
    std::vector<vk::raii::PhysicalDevice> devices = instance->usable_devices();
    if (index >= devices.size()) {
      core::fail(FOVEAL_ERROR_NO_DEVICE,
                 "there is no {}: the number of devices with Vulkan 1.2 and buffer addresses is {}",
                 name_at(index), devices.size());
    }
    const Features features = without_disabled(supported_features(devices[index]), options);
    core::DeviceInfo info = describe(devices[index], name_at(index));
    auto context =
        std::make_shared<Context>(std::move(instance), std::move(devices[index]), features);
    return std::make_shared<Device>(std::move(context), std::move(info), options);
  });
}

}  // namespace foveal::vulkan
