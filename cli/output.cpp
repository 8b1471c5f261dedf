#include "output.hpp"

#include <cerrno>
#include <cstring>

#include "core/error.hpp"

namespace foveal::cli {

void put(const std::string& text, std::FILE* stream) {
  const bool is_written = std::fputs(text.c_str(), stream) >= 0 && std::fflush(stream) == 0;
  core::require(is_written || stream == stderr, "stdout: it cannot be written: {}",
                std::strerror(errno));
}

void print_json(const Json& json) {
  // File names need not be valid UTF-8.
  print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

Json to_json(const DeviceInfo& info) {
  return {{"name", std::data(info.name)},
          {"description", std::data(info.description)},
          {"driver", std::data(info.driver)},
          {"is_software", info.is_software},
          {"memory_bytes", info.memory_bytes}};
}

std::string to_text(const DeviceInfo& info) {
  const std::string memory =
      core::format("{:.1f} GiB, ", static_cast<double>(info.memory_bytes) / 0x1p30);
  return core::format("{}  {}, {}{}{}", std::data(info.name), std::data(info.description),
                      info.memory_bytes != 0 ? memory : "", std::data(info.driver),
                      info.is_software ? " (software: slow)" : "");
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

}  // namespace foveal::cli
