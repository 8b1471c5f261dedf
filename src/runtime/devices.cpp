#include "runtime/devices.hpp"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <string_view>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "cpu/device.hpp"
#include "plan/device/device.hpp"
#include "store/tuning_file.hpp"
#include "vulkan/open.hpp"
#include "webgpu/open.hpp"

namespace foveal::runtime {
namespace {

// The number after the colon, or 0 without one.
[[maybe_unused]] std::size_t index_in(std::string_view name) {
  const std::size_t colon = name.find(':');
  if (colon == std::string_view::npos) return 0;
  std::size_t index = 0;
  const char* end = std::to_address(name.end());
  const auto [stop, error] = std::from_chars(&name[colon] + 1, end, index);
  core::require(error == std::errc{} && stop == end,
                "the device name '{}' must end in a number, as in 'vulkan:1'", name);
  return index;
}

constexpr bool has_cpu = FOVEAL_HAS_CPU != 0;
constexpr bool has_vulkan = FOVEAL_HAS_VULKAN != 0;
constexpr bool has_webgpu = FOVEAL_HAS_WEBGPU != 0;

std::shared_ptr<core::Device> open_named(const std::string& name,
                                         const foveal_device_options& options) {
  const std::string back_end = name.substr(0, name.find(':'));
  if (back_end == "cpu") {
    if constexpr (has_cpu) return cpu::open_device(name, options);
  } else if (back_end == "vulkan") {
    if constexpr (has_vulkan) return vulkan::open_device(index_in(name), options);
  } else {
    core::require(
        back_end == "webgpu",
        "there is no device '{}'; names look like 'cpu', 'webgpu', 'vulkan' or 'vulkan:1'", name);
    if constexpr (has_webgpu) return webgpu::open_device(index_in(name), options);
  }
  core::fail(FOVEAL_ERROR_NO_DEVICE, "this build of Foveal has no {} back end", back_end);
}

// Best first, as real hardware comes before software drivers.
std::vector<core::DeviceInfo> devices_after(std::vector<core::DeviceInfo> infos) {
  if constexpr (has_webgpu) std::ranges::move(webgpu::list_devices(), std::back_inserter(infos));
  if constexpr (has_cpu) infos.push_back(cpu::describe_best());
  std::ranges::stable_sort(infos, {}, &core::DeviceInfo::is_software);
  return infos;
}

// WebGPU is asked only where Vulkan has no GPU, as each takes a while to answer.
std::shared_ptr<core::Device> open_best(const foveal_device_options& options) {
  if constexpr (has_vulkan) {
    if (auto device = vulkan::open_best_gpu(options)) return device;
  }
  const std::vector<core::DeviceInfo> infos = devices_after({});
  if (!infos.empty()) return open_named(infos.front().name, options);
  // It takes a software driver, or says what is wrong.
  return open_named(has_vulkan ? "vulkan" : "webgpu", options);
}

}  // namespace

std::vector<core::DeviceInfo> list_devices() {
  if constexpr (has_vulkan) return devices_after(vulkan::list_devices());
  return devices_after({});
}

std::shared_ptr<core::Device> open_device(const foveal_device_options& options) {
  core::require(options.cpu_threads <= core::max_cpu_threads,
                "cpu_threads is {}, and the limit is {}", options.cpu_threads,
                core::max_cpu_threads);
  return with_tuning(
      options.name != nullptr ? open_named(options.name, options) : open_best(options), options);
}

std::shared_ptr<core::Device> with_tuning(std::shared_ptr<core::Device> device,
                                          const foveal_device_options& options) {
  auto* planning = dynamic_cast<plan::Device*>(device.get());
  if (planning == nullptr) return device;
  const store::Path folder = store::cache_folder(options);
  if (folder.empty()) return device;
  const store::TuningFile file(folder, device->info().description, planning->capabilities(),
                               store::warner_of(options));
  planning->use_tuned_rows(file.load());
  return device;
}

}  // namespace foveal::runtime
