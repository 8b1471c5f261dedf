#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "files/array.hpp"
#include "files/io.hpp"

namespace foveal::files {

// Checks the whole header when opened, but reads only the tensors that are asked for.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  [[nodiscard]] bool contains(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] std::vector<std::string> names() const;
  Array read(const std::string& name);
  [[noreturn]] void refuse_missing(const std::string& name) const;

 private:
  struct Entry {
    std::string dtype;
    Shape shape;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  void read_header();
  void check_data_is_covered();

  std::string path_;
  InputFile file_;
  std::uint64_t data_start_ = 0;
  std::map<std::string, Entry> entries_;
};

void write_safetensors(store::OutputFile& file, const std::map<std::string, const Array*>& arrays);

}  // namespace foveal::files
