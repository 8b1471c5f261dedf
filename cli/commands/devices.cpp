#include "commands.hpp"
#include "output.hpp"

namespace foveal::cli {

int list_devices(const Common& common) {
  const std::vector<DeviceInfo> infos =
      common.device.empty() ? devices() : std::vector{Device(common.device_options()).info()};
  if (common.json) {
    Json list = Json::array();
    for (const DeviceInfo& info : infos) list.push_back(to_json(info));
    print_json({{"devices", list}});
    return 0;
  }
  for (const DeviceInfo& info : infos) print("{}\n", to_text(info));
  return 0;
}

}  // namespace foveal::cli
