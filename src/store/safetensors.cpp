#include "store/safetensors.hpp"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/limits.hpp"

namespace foveal::store {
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

std::string safetensors_header(const std::vector<ListedTensor>& tensors, const Metadata& metadata) {
  json header = json::object();
  if (!metadata.empty()) header["__metadata__"] = metadata;
  std::uint64_t offset = 0;
  for (const auto& [name, dtype, shape, size_bytes] : tensors) {
    header[name] = {
        {"dtype", dtype}, {"shape", shape}, {"data_offsets", {offset, offset + size_bytes}}};
    offset += size_bytes;
  }
  std::string text = std::string(length_bytes, ' ') + header.dump();
  text.resize(core::round_up<std::size_t>(text.size(), length_bytes), ' ');
  const std::uint64_t header_bytes = text.size() - length_bytes;
  std::memcpy(text.data(), &header_bytes, length_bytes);
  return text;
}

Safetensors::Safetensors(InputFile file, std::string_view advice) : file_(std::move(file)) {
  read_header(advice);
  check_data_is_covered();
}

void Safetensors::read_header(std::string_view advice) {
  file_.refuse_archives();
  const std::uint64_t header_bytes =
      file_.read_little_endian(0, length_bytes, "its header's length");
  core::require(header_bytes <= max_header_bytes, "it is no safetensors file{}", advice);
  data_start_ = length_bytes + header_bytes;
  const json header =
      json::parse(file_.read_text(length_bytes, header_bytes, "its header"), nullptr, false);
  core::require(header.is_object(), "its header is no JSON object");
  for (const auto& [name, fields] : header.items()) {
    if (name == "__metadata__") {
      for (const auto& [key, value] : fields.items()) {
        if (value.is_string()) metadata_[key] = value;
      }
      continue;
    }
    core::require(is_entry(fields), "the tensor {:?} has no valid dtype, shape and data_offsets",
                  name);
    const std::uint64_t begin = fields["data_offsets"][0];
    const std::uint64_t end = fields["data_offsets"][1];
    entries_[name] = {{name, fields["dtype"], fields["shape"], end - begin}, begin, end};
  }
}

void Safetensors::check_data_is_covered() {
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

std::vector<std::string> Safetensors::names() const {
  const auto keys = entries_ | std::views::keys;
  return {keys.begin(), keys.end()};
}

void Safetensors::refuse_missing(const std::string& name) const {
  constexpr int names_shown = 20;
  core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "it has no tensor {:?}; it has {}", name,
             entries_.empty()
                 ? "none"
                 : core::join(entries_ | std::views::keys | std::views::take(names_shown), ", "));
}

const ListedTensor& Safetensors::tensor(const std::string& name) const {
  if (!contains(name)) refuse_missing(name);
  return entries_.at(name).tensor;
}

std::vector<std::byte> Safetensors::read(const std::string& name, std::uint64_t offset_bytes,
                                         std::uint64_t size_bytes) {
  return file_.read(data_start_ + entries_.at(name).begin + offset_bytes, size_bytes, "its data");
}

}  // namespace foveal::store
