#include "devices.hpp"

#include <charconv>
#include <map>
#include <mutex>
#include <string_view>

namespace foveal::ort {
namespace {

// ONNX Runtime stores a provider's options among the session's, under its name in lower case.
constexpr std::string_view option_prefix = "ep.fovealexecutionprovider.";

struct ProviderOptions {
  std::string device;
  std::uint32_t cpu_threads = 0;
};

std::uint32_t parse_threads(std::string_view text) {
  std::uint32_t count = 0;
  const char* end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, count);
  if (error != std::errc{} || stop != end)
    refuse_argument("cpu_threads is '" + std::string(text) + "', but must be a count");
  return count;
}

ProviderOptions read_options(const OrtSessionOptions& session) {
  const auto entries =
      own(api().ReleaseKeyValuePairs, api().GetSessionOptionsConfigEntries, &session);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  std::size_t count = 0;
  api().GetKeyValuePairs(entries.get(), &keys, &values, &count);

  ProviderOptions options;
  for (std::size_t index = 0; index < count; ++index) {
    std::string_view key = keys[index];
    if (!key.starts_with(option_prefix)) continue;
    key.remove_prefix(option_prefix.size());
    if (key == "device") {
      options.device = values[index];
    } else if (key == "cpu_threads") {
      options.cpu_threads = parse_threads(values[index]);
    } else {
      refuse_argument("Foveal has no option '" + std::string(key) +
                      "'; it has 'device' and 'cpu_threads'");
    }
  }
  return options;
}

}  // namespace

SharedDevice open_device(const OrtSessionOptions& options) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const Device>> gpus;

  const auto [name, cpu_threads] = read_options(options);
  const std::scoped_lock lock(mutex);
  if (SharedDevice known = gpus[name].lock()) return known;
  SharedDevice device = std::make_shared<const Device>(
      DeviceOptions{.name = name.empty() ? nullptr : name.c_str(), .cpu_threads = cpu_threads});
  if (is_cpu(device->info())) return device;

  // "vulkan" and "vulkan:0" are one device.
  std::weak_ptr<const Device>& by_full_name = gpus[name_of(*device)];
  if (SharedDevice known = by_full_name.lock()) device = std::move(known);
  gpus[name] = by_full_name = device;
  return device;
}

std::string name_of(const Device& device) {
  const DeviceInfo info = device.info();
  return std::data(info.name);
}

}  // namespace foveal::ort
