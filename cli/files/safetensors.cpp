#include "files/safetensors.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/limits.hpp"

namespace foveal::files {
namespace {

using nlohmann::json;

constexpr std::uint64_t length_bytes = 8;
constexpr std::uint64_t max_header_bytes = 100'000'000;  // The format's own limit.

bool has_sizes(const json& fields, const char* key) {
  const auto is_size = [](const json& value) { return value.is_number_unsigned(); };
  return fields.contains(key) && fields[key].is_array() &&
         std::ranges::all_of(fields[key], is_size);
}

bool is_entry(const json& fields) {
  return fields.contains("dtype") && fields["dtype"].is_string() && has_sizes(fields, "shape") &&
         has_sizes(fields, "data_offsets") && fields["data_offsets"].size() == 2;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path)
    : path_(path.string()), file_(concerning(path_, [&] { return InputFile(path); })) {
  concerning(path_, [&] {
    read_header();
    check_data_is_covered();
  });
}

void SafetensorsFile::read_header() {
  file_.refuse_archives();
  const std::uint64_t header_bytes =
      file_.read_little_endian(0, length_bytes, "its header's length");
  core::require(header_bytes <= max_header_bytes,
                "it is no safetensors file (.npy files go with --q, --k and --v)");
  data_start_ = length_bytes + header_bytes;
  const json header =
      json::parse(file_.read_text(length_bytes, header_bytes, "its header"), nullptr, false);
  core::require(header.is_object(), "its header is no JSON object");
  for (const auto& [name, fields] : header.items()) {
    if (name == "__metadata__") continue;
    core::require(is_entry(fields), "the tensor {:?} has no valid dtype, shape and data_offsets",
                  name);
    entries_[name] = {fields["dtype"], fields["shape"], fields["data_offsets"][0],
                      fields["data_offsets"][1]};
  }
}

void SafetensorsFile::check_data_is_covered() {
  std::multimap<std::pair<std::uint64_t, std::uint64_t>, std::string> by_place;
  for (const auto& [name, entry] : entries_)
    by_place.emplace(std::pair(entry.begin, entry.end), name);
  std::uint64_t covered = 0;
  for (const auto& [place, name] : by_place) {
    core::require(place.first == covered && place.second >= covered,
                  "the tensor {:?} lies at bytes {} to {}, but the one before it ends at {}", name,
                  place.first, place.second, covered);
    covered = place.second;
  }
  const std::uint64_t wanted = std::min<std::uint64_t>(covered, core::max_span_bytes) + 1;
  const std::uint64_t present = file_.size_up_to(data_start_ + wanted) - data_start_;
  core::require(present >= covered,
                "it is truncated: its header lists {} bytes of data, but it has {}", covered,
                present);
  core::require(present == covered,
                "it is inconsistent: its header lists {} bytes of data, but it has more", covered);
}

std::vector<std::string> SafetensorsFile::names() const {
  const auto keys = entries_ | std::views::keys;
  return {keys.begin(), keys.end()};
}

void SafetensorsFile::refuse_missing(const std::string& name) const {
  constexpr int names_shown = 20;
  core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{}: it has no tensor {:?}; it has {}", path_, name,
             entries_.empty()
                 ? "none"
                 : core::join(entries_ | std::views::keys | std::views::take(names_shown), ", "));
}

Array SafetensorsFile::read(const std::string& name) {
  if (!contains(name)) refuse_missing(name);
  return concerning(core::format("{}: the tensor {:?}", path_, name), [&] {
    const Entry& entry = entries_.at(name);
    const StoredType* type = find_stored_type(&StoredType::safetensors_name, entry.dtype);
    core::require(type != nullptr,
                  "its dtype is {:?}; F16, BF16, F32, F64, I32, I64 and BOOL can be read",
                  entry.dtype);
    const std::uint64_t needed = stored_bytes(*type, entry.shape);
    core::require(needed == entry.end - entry.begin, "its shape [{}] needs {} bytes, but it has {}",
                  core::join(entry.shape, ", "), needed, entry.end - entry.begin);
    return decode(*type, entry.shape, file_.read(data_start_ + entry.begin, needed, "its data"));
  });
}

void write_safetensors(store::OutputFile& file, const std::map<std::string, const Array*>& arrays) {
  json header = json::object();
  std::uint64_t offset = 0;
  for (const auto& [name, array] : arrays) {
    header[name] = {{"dtype", stored_type_of(array->dtype).safetensors_name},
                    {"shape", array->shape},
                    {"data_offsets", {offset, offset + array->bytes.size()}}};
    offset += array->bytes.size();
  }
  std::string text = header.dump();
  text.resize(core::round_up<std::size_t>(text.size(), length_bytes), ' ');
  write_little_endian(file, text.size(), length_bytes);
  file.write(text);
  for (const Array* array : arrays | std::views::values) file.write(array->bytes);
}

}  // namespace foveal::files
