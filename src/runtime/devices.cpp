#include "runtime/devices.hpp"

#include <charconv>
#include <string_view>

#include "core/error.hpp"
#include "vulkan/open.hpp"

namespace foveal::runtime {

std::vector<core::DeviceInfo> list_devices() { return vulkan::list_devices(); }

std::shared_ptr<core::Device> open_device(const foveal_device_options& options) {
  const std::string_view name = options.name != nullptr ? options.name : "vulkan";
  const std::string_view back_end = name.substr(0, name.find(':'));
  std::size_t index = 0;
  if (back_end != name) {
    const char* end = std::to_address(name.end());
    const auto [stop, error] = std::from_chars(&name[back_end.size()] + 1, end, index);
    core::require(error == std::errc{} && stop == end,
                  "the device name '{}' must end in a number, as in 'vulkan:1'", name);
  }
  if (back_end == "cpu" || back_end == "webgpu") {
    core::fail(FOVEAL_ERROR_NO_DEVICE, "this version of Foveal has no {} back end; use 'vulkan'",
               back_end);
  }
  core::require(back_end == "vulkan",
                "there is no device '{}'; names look like 'vulkan' or 'vulkan:1'", name);
  return vulkan::open_device(index, options);
}

}  // namespace foveal::runtime
