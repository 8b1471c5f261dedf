#include "store/blobs.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/error.hpp"

namespace foveal::store {
namespace {

constexpr std::string_view blob_extension = ".foveal-blob";

std::string header_of(std::uint64_t key, std::string_view blob) {
  return core::format("foveal blob 1 {:016x} {:016x} {:016x}\n", key, blob.size(),
                      Hash().add_bytes(std::as_bytes(std::span(blob))).value());
}

}  // namespace

Hash& Hash::add_bytes(std::span<const std::byte> bytes) {
  for (const std::byte byte : bytes)
    value_ = (value_ ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001b3;
  return *this;
}

std::string sealed(std::uint64_t key, std::string_view blob) {
  return header_of(key, blob).append(blob);
}

std::string_view unsealed(std::uint64_t key, std::string_view file) {
  const std::string_view blob = file.substr(std::min(header_of(key, {}).size(), file.size()));
  return file.starts_with(header_of(key, blob)) ? blob : std::string_view();
}

Blobs::Blobs(Path folder, BlobLimits limits) : folder_(std::move(folder)), limits_(limits) {}

Path Blobs::path_of(std::uint64_t key) const {
  return folder_ / core::format("{:016x}{}", key, blob_extension);
}

std::string Blobs::load(std::uint64_t key) const {
  try {
    const std::optional<std::string> file = read_file(path_of(key), limits_.bytes);
    if (!file) return {};
    std::error_code ignored;
    std::filesystem::last_write_time(path_of(key), std::filesystem::file_time_type::clock::now(),
                                     ignored);
    return std::string(unsealed(key, *file));
  } catch (const core::Error&) {
    return {};
  }
}

void Blobs::save(std::uint64_t key, std::string_view blob) const {
  try {
    replace_file(path_of(key), sealed(key, blob));
    trim();
  } catch (const std::runtime_error&) {
    return;  // The next process makes it again.
  }
}

void Blobs::trim() const {
  struct File {
    std::filesystem::file_time_type used;
    std::uint64_t bytes;
    Path path;
  };
  std::vector<File> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    // Drafts that a crash left count too. Files that are not Foveal's stay.
    if (text_of(entry.path().filename()).find(blob_extension) == std::string::npos) continue;
    File file{entry.last_write_time(error), entry.file_size(error), entry.path()};
    if (!error) files.push_back(std::move(file));
  }
  std::ranges::sort(files, std::ranges::greater(), &File::used);
  std::uint64_t bytes = 0;
  for (std::size_t index = 0; index < files.size(); ++index) {
    bytes += files[index].bytes;
    if (bytes > limits_.bytes || index >= limits_.files)
      std::filesystem::remove(files[index].path, error);
  }
}

}  // namespace foveal::store
