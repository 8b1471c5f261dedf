// Safetensors files as arrays. Errors name the file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "files/array.hpp"
#include "store/safetensors.hpp"

namespace foveal::files {

class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::string& path);

  [[nodiscard]] bool contains(const std::string& name) const { return file_.contains(name); }
  [[nodiscard]] std::vector<std::string> names() const { return file_.names(); }
  Array read(const std::string& name);
  // Throws if there is no such tensor.
  void require(const std::string& name) const;

 private:
  std::string path_;
  store::Safetensors file_;
};

void write_safetensors(store::OutputFile& file, const std::map<std::string, const Array*>& arrays);

}  // namespace foveal::files
