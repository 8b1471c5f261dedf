#include "files/npy.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/arithmetic.hpp"

namespace foveal::files {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::uint64_t length_at = magic.size() + 2;  // After the version.

std::string_view trim_start(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dictionary. This gives the text from a key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t at =
      std::min(header.find(core::format("'{}'", key)), header.find(core::format("\"{}\"", key)));
  core::require(at != std::string_view::npos, "its header has no '{}'", key);
  return trim_start(header.substr(at + key.size() + 2), " :");
}

std::string_view read_descr(std::string_view header) {
  const std::string_view value = value_of(header, "descr");
  const std::size_t end = value.starts_with('\'') || value.starts_with('"')
                              ? value.find(value[0], 1)
                              : std::string_view::npos;
  core::require(end != std::string_view::npos, "it holds records, not plain numbers");
  return value.substr(1, end - 1);
}

bool read_is_fortran_order(std::string_view header) {
  const std::string_view value = value_of(header, "fortran_order");
  core::require(value.starts_with("True") || value.starts_with("False"),
                "its fortran_order is neither True nor False");
  return value.starts_with("True");
}

Shape read_shape(std::string_view header) {
  std::string_view rest = value_of(header, "shape");
  core::require(rest.starts_with('('), "its shape is no tuple");
  Shape shape;
  // Python 2 wrote an L after each number.
  for (rest = trim_start(rest, "( "); !rest.starts_with(')'); rest = trim_start(rest, "L, ")) {
    const char* start = std::to_address(rest.begin());
    const auto [end, error] =
        std::from_chars(start, std::to_address(rest.end()), shape.emplace_back());
    core::require(error == std::errc{}, "its shape is not made of whole numbers");
    rest.remove_prefix(static_cast<std::size_t>(end - start));
  }
  return shape;
}

void write_little_endian(store::OutputFile& file, std::uint64_t value, std::size_t count) {
  file.write(std::as_bytes(std::span(&value, 1)).first(count));
}

Array read(store::InputFile file) {
  file.refuse_archives();
  core::require(file.read_text(0, magic.size(), "its signature") == magic, "it is no .npy file");
  const std::uint64_t version = file.read_little_endian(magic.size(), 1, "its version");
  core::require(version >= 1 && version <= 3,
                "it has version {} of the .npy format, and 1 to 3 are known", version);
  const std::uint64_t length_bytes = version == 1 ? 2 : 4;
  const std::uint64_t header_bytes =
      file.read_little_endian(length_at, length_bytes, "its header's length");
  const std::string header = file.read_text(length_at + length_bytes, header_bytes, "its header");

  const std::string_view descr = read_descr(header);
  const StoredType* type = find_stored_type(&StoredType::npy_name, trim_start(descr, "<>|="));
  core::require(
      type != nullptr,
      "its dtype is {:?}; float16, bfloat16, float32, float64, int32, int64 and bool can be read",
      descr);
  Shape shape = read_shape(header);
  const std::uint64_t start = length_at + length_bytes + header_bytes;
  std::vector<std::byte> bytes = file.read(start, stored_bytes(*type, shape), "its data");
  constexpr std::uint64_t most_counted = std::uint64_t{1} << 20U;
  const std::uint64_t end = start + bytes.size();
  const std::uint64_t excess = file.size_up_to(end + most_counted) - end;
  core::require(excess == 0, "it has {}{} bytes more than its shape [{}] accounts for",
                excess == most_counted ? "at least " : "", excess, core::join(shape, ", "));
  if (descr.starts_with('>')) {
    for (std::size_t at = 0; at < bytes.size(); at += type->size_bytes) {
      std::ranges::reverse(std::span(bytes).subspan(at, type->size_bytes));
    }
  }
  Array array = decode(*type, std::move(shape), std::move(bytes));
  array.is_fortran_order = read_is_fortran_order(header);
  return array;
}

}  // namespace

Array read_npy(const std::string& path) {
  return store::concerning(path, [&] { return read(store::InputFile(store::path_from(path))); });
}

void write_npy(store::OutputFile& file, const Array& array) {
  std::string header =
      core::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({},), }}",
                   stored_type_of(array.dtype).npy_name, core::join(array.shape, ", "));
  constexpr std::size_t start = length_at + 2;
  constexpr std::size_t data_alignment = 64;
  header.resize(core::round_up(start + header.size() + 1, data_alignment) - start, ' ');
  header.back() = '\n';
  file.write(magic);
  write_little_endian(file, 1, 2);  // Version 1.0.
  write_little_endian(file, header.size(), 2);
  file.write(header);
  file.write(array.bytes);
}

}  // namespace foveal::files
