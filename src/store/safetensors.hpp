// The safetensors format: a JSON header, and then the bytes of each tensor.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "store/input_file.hpp"

namespace foveal::store {

struct ListedTensor {
  std::string name;
  std::string dtype;  // In the format's words.
  std::vector<std::int64_t> shape;
  std::uint64_t size_bytes = 0;

  bool operator==(const ListedTensor&) const = default;
};

using Metadata = std::map<std::string, std::string>;

// The start of a file whose tensors follow in this order.
std::string safetensors_header(const std::vector<ListedTensor>& tensors,
                               const Metadata& metadata = {});

// Checks the whole header when opened, but reads only what is asked for.
class Safetensors {
 public:
  // `advice` follows the error for a file of another kind.
  explicit Safetensors(InputFile file, std::string_view advice = {});

  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] bool contains(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] const ListedTensor& tensor(const std::string& name) const;
  std::vector<std::byte> read(const std::string& name, std::uint64_t offset_bytes,
                              std::uint64_t size_bytes);

 private:
  struct Entry {
    ListedTensor tensor;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  [[noreturn]] void refuse_missing(const std::string& name) const;
  void read_header(std::string_view advice);
  void check_data_is_covered();

  InputFile file_;
  std::uint64_t data_start_ = 0;
  Metadata metadata_;
  std::map<std::string, Entry> entries_;
};

}  // namespace foveal::store
