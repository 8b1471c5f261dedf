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
#include "store/output_file.hpp"

namespace foveal::store {

// Checks each range against the file's size first, so that a header cannot ask for absurd memory.
// A pipe or a device is read only as far as it is asked for, and that much of it is kept.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  // The bytes have to outlive it.
  explicit InputFile(std::span<const std::byte> bytes)
      : memory_(bytes), size_bytes_(bytes.size()) {}

  // The size, or `most` if that is less. A pipe may have no end.
  std::uint64_t size_up_to(std::uint64_t most);
  std::vector<std::byte> read(std::uint64_t offset, std::uint64_t count, std::string_view what);
  std::string read_text(std::uint64_t offset, std::uint64_t count, std::string_view what);
  std::uint64_t read_little_endian(std::uint64_t offset, std::uint64_t count,
                                   std::string_view what);
  // Refuses what is often mistaken for these formats, with advice.
  void refuse_archives();

 private:
  std::ifstream stream_;
  bool is_pipe_ = false;
  std::vector<std::byte> piped_;
  std::span<const std::byte> memory_;
  std::uint64_t size_bytes_ = 0;  // Of a pipe, so far.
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

}  // namespace foveal::store
