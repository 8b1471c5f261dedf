// A folder of compiled kernels, or of anything else that can be made again. Each has a file of its
// own, so a process reads only what it uses, and none can undo another's work.
#pragma once

#include <cstdint>
#include <span>

#include "store/files.hpp"

namespace foveal::store {

// FNV-1a, which finds accidents but not forgeries.
class Hash {
 public:
  Hash& add_bytes(std::span<const std::byte> bytes);
  template <class Value>
  Hash& add(const Value& value) {
    static_assert(std::has_unique_object_representations_v<Value>);
    return add_bytes(std::as_bytes(std::span(&value, 1)));
  }
  [[nodiscard]] std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0xcbf29ce484222325;
};

// A file's bytes: a header, and then the blob.
std::string sealed(std::uint64_t key, std::string_view blob);
// The blob, or nothing unless `file` is whole and was sealed with this key.
std::string_view unsealed(std::uint64_t key, std::string_view file);

struct BlobLimits {
  std::uint64_t bytes = std::uint64_t{128} << 20U;
  std::size_t files = 2048;
};

// No failure of the file system is an error here. Threads can share one.
class Blobs {
 public:
  explicit Blobs(Path folder, BlobLimits limits = {});

  // Empty if it is missing or damaged.
  [[nodiscard]] std::string load(std::uint64_t key) const;
  // Past the limits, it removes those that have gone unused for longest.
  void save(std::uint64_t key, std::string_view blob) const;

 private:
  [[nodiscard]] Path path_of(std::uint64_t key) const;
  void trim() const;

  Path folder_;
  BlobLimits limits_;
};

}  // namespace foveal::store
