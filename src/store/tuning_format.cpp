#include "store/tuning_format.hpp"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::store {
namespace {

using Json = nlohmann::json;
using core::require;

constexpr std::uint64_t format_version = 1;

// Short and printable, for a message.
std::string shown(const Json& value) {
  if (value.is_null()) return "missing";
  return core::format("{:.80}", value.dump(-1, ' ', true, Json::error_handler_t::replace));
}

const Json& member(const Json& object, const char* name) {
  static const Json missing;
  const auto found = object.find(name);
  return found != object.end() ? *found : missing;
}

std::int64_t number_in(const Json& object, const char* name, std::int64_t most) {
  const Json& value = member(object, name);
  const std::uint64_t number = value.is_number_unsigned() ? value.get<std::uint64_t>() : 0;
  require(number >= 1 && std::cmp_less_equal(number, most),
          "{} is {}, but must be a number from 1 to {}", name, shown(value), most);
  return static_cast<std::int64_t>(number);
}

// Printing a value recurses, so a file must not choose how deep.
void require_shallow(const Json& file) {
  constexpr int most_levels = 16;
  std::vector<const Json*> level{&file};
  for (int depth = 0; !level.empty(); ++depth) {
    require(depth < most_levels, "it is nested over {} deep", most_levels);
    for (const Json* parent : std::exchange(level, {})) {
      for (const Json& child : *parent) {
        if (child.is_structured()) level.push_back(&child);
      }
    }
  }
}

Json read_json(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "it is not JSON in UTF-8: see line {}",
               1 + std::ranges::count(text.substr(0, error.byte - 1), '\n'));
  } catch (const Json::out_of_range&) {
    core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "it has a number that is too large");
  }
}

Json read_envelope(std::string_view text, std::string_view device) {
  Json file = read_json(text);
  require_shallow(file);
  const Json& version = member(file, "foveal_tuning");
  require(version.is_number_unsigned() && version != 0,
          "it is no tuning file: foveal_tuning is {}, not the number of a format", shown(version));
  require(version.get<std::uint64_t>() <= format_version,
          "it is from a newer Foveal: its format is {}, and this release reads up to {}",
          shown(version), format_version);
  require(member(file, "device") == device, "it is for another device: device is {}, not {:?}",
          shown(member(file, "device")), device);
  require(member(file, "rows").is_array(), "rows is {}, but must be a list",
          shown(member(file, "rows")));
  return file;
}

foveal_kernel kernel_in(const Json& row, const char* name) {
  for (const foveal_kernel kernel : plan::all_kernels()) {
    if (member(row, name) == plan::name_of(kernel)) return kernel;
  }
  core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{} is {}, but must name a kernel", name,
             shown(member(row, name)));
}

foveal_dtype cache_in(const Json& row) {
  std::vector<const char*> names;
  for (const core::CacheFormat& format : core::cache_formats()) {
    if (member(row, "cache") == names.emplace_back(core::name_of(format.dtype)))
      return format.dtype;
  }
  core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "cache is {}, but must be one of {}",
             shown(member(row, "cache")), core::join(names, ", "));
}

plan::TunedRow read_row(const Json& row) {
  constexpr std::int64_t most_group = 1024;
  require(row.is_object(), "it is not an object");
  // An unknown member may narrow the calls that the row is for.
  for (const auto& item : row.items()) {
    constexpr std::array names{"kernel", "cache", "head_dim", "group", "use", "tunables"};
    require(std::ranges::count(names, item.key()) != 0, "it has the unknown member {}",
            shown(item.key()));
  }
  const plan::TunedKey key{kernel_in(row, "kernel"), cache_in(row),
                           number_in(row, "head_dim", core::max_head_dim),
                           row.contains("group") ? number_in(row, "group", most_group) : 0};
  require(std::popcount(static_cast<std::uint64_t>(key.group)) <= 1,
          "group is {}, but must be a power of two", key.group);
  const Json& given = member(row, "tunables");
  require(given.is_object(), "tunables is {}, but must be an object", shown(given));
  plan::Tunables tunables;
  for (const auto& item : given.items()) {
    const std::span<const plan::Knob> knobs = plan::all_knobs();
    const auto knob = std::ranges::find(knobs, item.key(), &plan::Knob::name);
    require(knob != knobs.end(), "this release has no tunable {}", shown(item.key()));
    tunables.*knob->member = static_cast<std::uint32_t>(number_in(given, knob->name, knob->most));
  }
  return {key, {row.contains("use") ? kernel_in(row, "use") : key.kernel, to_text(tunables)}};
}

Json key_members(const plan::TunedKey& key) {
  Json row{{"kernel", plan::name_of(key.kernel)},
           {"cache", core::name_of(key.cache)},
           {"head_dim", key.head_dim}};
  if (key.group != 0) row["group"] = key.group;
  return row;
}

Json row_of(const plan::TunedKey& key, const plan::Setting& setting) {
  Json row = key_members(key);
  if (setting.kernel != key.kernel) row["use"] = plan::name_of(setting.kernel);
  const plan::Tunables tunables = plan::overridden({}, setting.tunables);
  Json& written = row["tunables"] = Json::object();
  for (const plan::Knob& knob : plan::all_knobs()) {
    if (tunables.*knob.member != 0) written[knob.name] = tunables.*knob.member;
  }
  return row;
}

// A row to a line.
std::string file_text(std::string_view device, const std::vector<std::string>& rows) {
  return core::format(
      "{{\n  \"foveal_tuning\": {},\n  \"device\": {},\n  \"rows\": [{}{}\n  ]\n}}\n",
      format_version, Json(device).dump(), rows.empty() ? "" : "\n    ",
      core::join(rows, ",\n    "));
}

}  // namespace

ParsedTuning parse_tuning(std::string_view text, std::string_view device) {
  const Json file = read_envelope(text, device);
  ParsedTuning parsed;
  for (const Json& row : member(file, "rows")) {
    try {
      parsed.rows.push_back(read_row(row));
    } catch (const core::Error& error) {
      parsed.complaints.push_back(core::format("row {} is ignored: {}",
                                               parsed.rows.size() + parsed.complaints.size() + 1,
                                               error.what()));
    }
  }
  return parsed;
}

std::string empty_tuning(std::string_view device) { return file_text(device, {}); }

std::string with_row(std::string_view text, std::string_view device, const plan::TunedKey& key,
                     const plan::Setting* setting) {
  const Json file = read_envelope(text, device);
  const Json replaced = key_members(key);
  // It goes first, as the first row that matches a call is used.
  std::vector<std::string> rows;
  if (setting != nullptr) rows.push_back(row_of(key, *setting).dump());
  for (const Json& row : member(file, "rows")) {
    Json its_key = row;
    if (row.is_object()) {
      its_key.erase("use");
      its_key.erase("tunables");
    }
    if (its_key != replaced) rows.push_back(row.dump());
  }
  return file_text(device, rows);
}

}  // namespace foveal::store
