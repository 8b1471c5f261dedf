#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace foveal::files {

// Checks each range against the file's size first, so that a header cannot ask for absurd memory.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  [[nodiscard]] std::uint64_t size_bytes() const { return size_bytes_; }
  std::vector<std::byte> read(std::uint64_t offset, std::uint64_t count, std::string_view what);
  std::string read_text(std::uint64_t offset, std::uint64_t count, std::string_view what);
  std::uint64_t read_little_endian(std::uint64_t offset, std::uint64_t count,
                                   std::string_view what);
  // Refuses what is often mistaken for these formats, with advice.
  void refuse_archives();

 private:
  std::ifstream stream_;
  std::uint64_t size_bytes_ = 0;
};

// Written under another name, and given its own only by `commit`.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write_text(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void write_little_endian(std::uint64_t value, std::size_t count) {
    write(std::as_bytes(std::span(&value, 1)).first(count));
  }
  void commit();

 private:
  void check() const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  std::ofstream stream_;
};

// Puts `subject` before the message of any error from `body`.
template <class Body>
auto concerning(const std::string& subject, Body body) {
  try {
    return body();
  } catch (const core::Error& error) {
    core::fail(error.status(), "{}: {}", subject, error.what());
  }
}

}  // namespace foveal::files
