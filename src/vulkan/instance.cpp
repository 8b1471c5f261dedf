#include "vulkan/instance.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <string_view>
#include <utility>

#include "core/error.hpp"
#include "vulkan/loader.hpp"

namespace foveal::vulkan {
namespace {

constexpr const char* validation_layer = "VK_LAYER_KHRONOS_validation";

std::ptrdiff_t preference(const vk::raii::PhysicalDevice& device) {
  using enum vk::PhysicalDeviceType;
  constexpr std::array best_first{eDiscreteGpu, eIntegratedGpu, eVirtualGpu, eOther, eCpu};
  return std::ranges::find(best_first, device.getProperties().deviceType) - best_first.begin();
}

}  // namespace

Instance::Instance(bool validate) : context_(load_vulkan()) {
  const vk::ApplicationInfo application{.pEngineName = "Foveal", .apiVersion = vk::ApiVersion12};
  vk::InstanceCreateInfo create{.pApplicationInfo = &application};
  std::vector<const char*> extensions;
  // Drivers on top of another API, such as MoltenVK, are listed only on request.
  for (const vk::ExtensionProperties& extension : context_.enumerateInstanceExtensionProperties()) {
    if (std::string_view(extension.extensionName) == vk::KHRPortabilityEnumerationExtensionName) {
      extensions.push_back(vk::KHRPortabilityEnumerationExtensionName);
      create.flags = vk::InstanceCreateFlagBits::eEnumeratePortabilityKHR;
    }
  }
  if (validate) {
    const auto is_validation = [](const vk::LayerProperties& layer) {
      return std::string_view(layer.layerName) == validation_layer;
    };
    if (std::ranges::none_of(context_.enumerateInstanceLayerProperties(), is_validation)) {
      core::fail(FOVEAL_ERROR_UNSUPPORTED, "validation needs the layer {}, which is not installed",
                 validation_layer);
    }
    extensions.push_back(vk::EXTDebugUtilsExtensionName);
    create.enabledLayerCount = 1;
    create.ppEnabledLayerNames = &validation_layer;
  }
  create.enabledExtensionCount = static_cast<std::uint32_t>(extensions.size());
  create.ppEnabledExtensionNames = extensions.data();
  instance_ = context_.createInstance(create);

  if (!validate) return;
  using Severity = vk::DebugUtilsMessageSeverityFlagBitsEXT;
  messenger_ = instance_.createDebugUtilsMessengerEXT(
      {.messageSeverity = Severity::eError | Severity::eWarning,
       .messageType = vk::DebugUtilsMessageTypeFlagBitsEXT::eValidation,
       .pfnUserCallback = collect,
       .pUserData = this});
}

Instance::Instance(PFN_vkGetInstanceProcAddr get_instance_proc_addr, VkInstance borrowed)
    : context_(get_instance_proc_addr), instance_(context_, borrowed), borrowed_(&instance_) {}

vk::Bool32 Instance::collect(vk::DebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                             vk::DebugUtilsMessageTypeFlagsEXT /*types*/,
                             const vk::DebugUtilsMessengerCallbackDataEXT* data, void* instance) {
  // A loader that is older than the driver draws this one, for functions that it does not know.
  if (data->pMessageIdName != nullptr &&
      std::string_view(data->pMessageIdName) == "WARNING-vkGetDeviceProcAddr-device")
    return vk::False;
  auto& self = *static_cast<Instance*>(instance);
  const std::scoped_lock lock(self.messages_mutex_);
  self.messages_ += core::format("\n{}", data->pMessage);
  return vk::False;
}

void Instance::check_validation() {
  const std::scoped_lock lock(messages_mutex_);
  if (messages_.empty()) return;
  core::fail(FOVEAL_ERROR_INTERNAL, "the validation layer reports:{}",
             std::exchange(messages_, {}));
}

std::vector<vk::raii::PhysicalDevice> Instance::usable_devices() const {
  std::vector<vk::raii::PhysicalDevice> devices = instance_.enumeratePhysicalDevices();
  std::erase_if(devices, std::not_fn(is_usable));
  std::ranges::stable_sort(devices, {}, preference);
  return devices;
}

bool is_usable(const vk::raii::PhysicalDevice& device) {
  if (device.getProperties().apiVersion < vk::ApiVersion12) return false;
  // Before 1.3.0, MoltenVK leaves arrays at the default size of their specialization constants.
  const auto chain =
      device.getProperties2<vk::PhysicalDeviceProperties2, vk::PhysicalDeviceDriverProperties>();
  if (chain.get<vk::PhysicalDeviceDriverProperties>().driverID == vk::DriverId::eMoltenvk &&
      chain.get().properties.driverVersion < 10300)
    return false;
  const auto features =
      device.getFeatures2<vk::PhysicalDeviceFeatures2, vk::PhysicalDeviceVulkan12Features>();
  return features.get<vk::PhysicalDeviceVulkan12Features>().bufferDeviceAddress == vk::True;
}

core::DeviceInfo describe(const vk::raii::PhysicalDevice& device, std::string name) {
  const auto chain =
      device.getProperties2<vk::PhysicalDeviceProperties2, vk::PhysicalDeviceDriverProperties>();
  const vk::PhysicalDeviceProperties& properties = chain.get().properties;
  const auto& driver = chain.get<vk::PhysicalDeviceDriverProperties>();
  core::DeviceInfo info{
      .name = std::move(name),
      .description = properties.deviceName,
      .driver = core::format("{} {}", driver.driverName.data(), driver.driverInfo.data()),
      .is_software = properties.deviceType == vk::PhysicalDeviceType::eCpu};
  const vk::PhysicalDeviceMemoryProperties memory = device.getMemoryProperties();
  for (const vk::MemoryHeap& heap : std::span(memory.memoryHeaps.data(), memory.memoryHeapCount)) {
    if (heap.flags & vk::MemoryHeapFlagBits::eDeviceLocal)
      info.memory_bytes = std::max(info.memory_bytes, heap.size);
  }
  return info;
}

}  // namespace foveal::vulkan
