// The one way in which Foveal writes a file.
#pragma once

#include <cstddef>
#include <fstream>
#include <span>
#include <string>
#include <string_view>

#include "store/path.hpp"

namespace foveal::store {

// The end of a chain of symbolic links, even if nothing is there yet.
Path link_target(Path path);

// Beside `path`, and taken by no other process.
Path unique_name(const Path& path, std::string_view ending);

// What errno says.
std::string system_error_text();

// A file is written as a draft beside it, which takes its place in `commit`. So a reader sees the
// old file or the new one, and never a part. Symbolic links to it stay, and so do its mode and,
// where the system allows, its owner. A pipe or a device is written directly. Any failure throws.
class OutputFile {
 public:
  explicit OutputFile(Path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  void check(bool succeeded) const;

  Path path_;
  Path target_;
  Path draft_;  // Empty for a pipe or a device.
  std::ofstream stream_;
};

}  // namespace foveal::store
