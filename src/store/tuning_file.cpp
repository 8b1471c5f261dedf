#include "store/tuning_file.hpp"

#include <cstdio>
#include <utility>

#include "core/error.hpp"
#include "store/tuning_format.hpp"

namespace foveal::store {
namespace {

constexpr std::size_t most_tuning_bytes = std::size_t{1} << 20U;

const char* api_name(const plan::Capabilities& capabilities) {
  if (capabilities.api == plan::Api::vulkan) return "vulkan";
  switch (capabilities.driver) {
    case plan::Driver::vulkan: return "webgpu-vulkan";
    case plan::Driver::metal: return "webgpu-metal";
    case plan::Driver::direct3d: return "webgpu-direct3d";
    default: return "webgpu";
  }
}

// Stored files are found by this, so it must never change. It leaves out the driver's version, so
// that a tuning outlasts an update.
std::string device_name(const std::string& description, const plan::Capabilities& capabilities) {
  constexpr std::size_t most_letters = 120;
  std::string name = core::format("{}-", api_name(capabilities));
  for (const char letter : description.substr(0, most_letters)) {
    if (letter >= 'A' && letter <= 'Z') {
      name += static_cast<char>(letter - 'A' + 'a');
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9')) {
      name += letter;
    } else if (name.back() != '-') {
      name += '-';
    }
  }
  if (name.back() == '-') name.pop_back();
  return name;
}

}  // namespace

Warn warner_of(const foveal_device_options& options) {
  return [warn = options.warn, user_data = options.warn_user_data](const std::string& message) {
    if (warn != nullptr) {
      warn(user_data, message.c_str());
    } else {
      static_cast<void>(std::fprintf(stderr, "foveal: warning: %s\n", message.c_str()));
    }
  };
}

TuningFile::TuningFile(const Path& folder, const std::string& description,
                       const plan::Capabilities& capabilities, Warn warn)
    : capabilities_(capabilities),
      device_(device_name(description, capabilities)),
      path_(folder / "tuning" / (device_ + ".json")),
      warn_(std::move(warn)) {}

std::vector<plan::TunedRow> TuningFile::load() const {
  ParsedTuning parsed;
  try {
    if (const auto text = read_file(path_, most_tuning_bytes))
      parsed = parse_tuning(*text, device_);
  } catch (const core::Error& error) {
    warn_(core::format("{} is ignored: {}", text_of(path_), error.what()));
  }
  std::vector<std::string>& complaints = parsed.complaints;
  std::erase_if(parsed.rows, [&](const plan::TunedRow& row) {
    const std::string obstacle = plan::obstacle_to(row, capabilities_);
    if (!obstacle.empty())
      complaints.push_back(
          core::format("the row for {} is ignored: {}", to_text(row.key), obstacle));
    return !obstacle.empty();
  });
  constexpr std::size_t most_complaints = 8;
  if (const std::size_t count = complaints.size(); count > most_complaints) {
    complaints.resize(most_complaints);
    complaints.back() = core::format("{} more rows are ignored", count - most_complaints + 1);
  }
  for (const std::string& complaint : complaints)
    warn_(core::format("{}: {}", text_of(path_), complaint));
  return std::move(parsed.rows);
}

void TuningFile::store(const plan::TunedKey& key, const plan::Setting* setting) const {
  const FileLock lock(path_);
  const std::string empty = empty_tuning(device_);
  std::string text = with_row(empty, device_, key, setting);
  try {
    text = with_row(read_file(path_, most_tuning_bytes).value_or(empty), device_, key, setting);
  } catch (const core::Error& error) {
    // A copy, so that the file keeps its links and its mode.
    const Path copy = unique_name(path_, "old");
    std::error_code failure;
    std::filesystem::copy_file(path_, copy, failure);
    core::require(!failure, "{}: {}, and no copy of it can be kept: {}", text_of(path_),
                  error.what(), failure.message());
    warn_(core::format("{} is kept as {}: {}", text_of(path_), text_of(copy.filename()),
                       error.what()));
  }
  replace_file(path_, text);
}

}  // namespace foveal::store
