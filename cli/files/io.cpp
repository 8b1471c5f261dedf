#include "files/io.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>
#include <system_error>
#include <utility>

namespace foveal::files {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace

InputFile::InputFile(const std::filesystem::path& path) {
  std::error_code error;
  size_bytes_ = std::filesystem::file_size(path, error);
  core::require(!error, "it cannot be read: {}", error.message());
  stream_.open(path, std::ios::binary);
  core::require(stream_.is_open(), "it cannot be read: {}", last_system_error());
}

std::vector<std::byte> InputFile::read(std::uint64_t offset, std::uint64_t count,
                                       std::string_view what) {
  core::require(count <= size_bytes_ && offset <= size_bytes_ - count,
                "it is truncated: {} needs {} bytes from byte {}, but the file has {}", what, count,
                offset, size_bytes_);
  std::vector<std::byte> bytes(count);
  stream_.seekg(static_cast<std::streamoff>(offset));
  stream_.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(count));
  core::require(stream_.good(), "{} cannot be read: {}", what, last_system_error());
  return bytes;
}

std::string InputFile::read_text(std::uint64_t offset, std::uint64_t count, std::string_view what) {
  const std::vector<std::byte> bytes = read(offset, count, what);
  std::string text(count, '\0');
  std::ranges::transform(bytes, text.begin(),
                         [](std::byte byte) { return static_cast<char>(byte); });
  return text;
}

std::uint64_t InputFile::read_little_endian(std::uint64_t offset, std::uint64_t count,
                                            std::string_view what) {
  std::uint64_t value = 0;
  std::memcpy(&value, read(offset, count, what).data(), count);
  return value;
}

void InputFile::refuse_archives() {
  core::require(
      size_bytes_ < 4 || read_text(0, 4, "its start") != "PK\3\4",
      "it is a zip archive, as from numpy.savez or torch.save; use numpy.save or safetensors");
}

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)), draft_(path_) {
  core::require(!std::filesystem::is_directory(path_), "{}: it is a folder", path_.string());
  draft_ += core::format(".{:08x}.partial", std::random_device{}());
  stream_.open(draft_, std::ios::binary);
  check();
}

OutputFile::~OutputFile() {
  stream_.close();
  std::error_code ignored;
  std::filesystem::remove(draft_, ignored);
}

void OutputFile::check() const {
  core::require(stream_.good(), "{}: it cannot be written: {}", path_.string(),
                last_system_error());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  stream_.write(reinterpret_cast<const char*>(bytes.data()),
                static_cast<std::streamsize>(bytes.size()));
  stream_.flush();
  check();
}

void OutputFile::commit() {
  stream_.close();
  check();
  std::filesystem::rename(draft_, path_);
}

}  // namespace foveal::files
