#include "store/input_file.hpp"

#include <algorithm>
#include <cstring>
#include <system_error>

namespace foveal::store {

InputFile::InputFile(const std::filesystem::path& path) {
  std::error_code error;
  is_pipe_ = std::filesystem::is_other(path, error);
  if (!is_pipe_) size_bytes_ = std::filesystem::file_size(path, error);
  core::require(!error, "it cannot be read: {}", error.message());
  stream_.open(path, std::ios::binary);
  core::require(stream_.is_open(), "it cannot be read: {}", system_error_text());
}

std::uint64_t InputFile::size_up_to(std::uint64_t most) {
  constexpr std::uint64_t step_bytes = std::uint64_t{1} << 20U;
  while (is_pipe_ && size_bytes_ < most && !stream_.eof()) {
    const std::uint64_t count = std::min(most - size_bytes_, step_bytes);
    piped_.resize(size_bytes_ + count);
    stream_.read(reinterpret_cast<char*>(&piped_[size_bytes_]),
                 static_cast<std::streamsize>(count));
    core::require(!stream_.bad(), "it cannot be read: {}", system_error_text());
    size_bytes_ += static_cast<std::uint64_t>(stream_.gcount());
  }
  return std::min(size_bytes_, most);
}

std::vector<std::byte> InputFile::read(std::uint64_t offset, std::uint64_t count,
                                       std::string_view what) {
  const std::uint64_t size = size_up_to(offset + count);
  core::require(count <= size && offset <= size - count,
                "it is truncated: {} needs {} bytes from byte {}, but the file has {}", what, count,
                offset, size_bytes_);
  if (is_pipe_ || !stream_.is_open()) {
    const auto part =
        (is_pipe_ ? std::span<const std::byte>(piped_) : memory_).subspan(offset, count);
    return {part.begin(), part.end()};
  }
  std::vector<std::byte> bytes(count);
  stream_.seekg(static_cast<std::streamoff>(offset));
  stream_.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(count));
  core::require(stream_.good(), "{} cannot be read: {}", what, system_error_text());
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
      size_up_to(4) < 4 || read_text(0, 4, "its start") != "PK\3\4",
      "it is a zip archive, as from numpy.savez or torch.save; use numpy.save or safetensors");
}

}  // namespace foveal::store
