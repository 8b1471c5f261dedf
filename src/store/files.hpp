// The folder in which Foveal keeps files between runs, and ways to share them between processes.
#pragma once

#include <foveal/foveal.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "store/output_file.hpp"

namespace foveal::store {

// Empty if nothing is to be kept.
Path cache_folder(const foveal_device_options& options);

// Nothing if there is no such file. Throws if there is one that cannot be read, or is too large.
std::optional<std::string> read_file(const Path& path, std::size_t most_bytes);

// Through an OutputFile. It makes the folders too.
void replace_file(const Path& path, std::string_view bytes);

// Makes processes take turns at changing a file. A folder is the one lock that every file system
// has. Throws if its turn does not come.
class FileLock {
 public:
  explicit FileLock(const Path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  Path lock_;
};

}  // namespace foveal::store
