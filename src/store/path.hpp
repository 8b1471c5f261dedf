// A file's name is UTF-8 wherever Foveal takes or shows one. Windows would read it in a code page.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace foveal::store {

using Path = std::filesystem::path;

inline Path path_from(std::string_view name) { return std::u8string(name.begin(), name.end()); }

inline std::string text_of(const Path& path) {
  const std::u8string name = path.u8string();
  return {name.begin(), name.end()};
}

}  // namespace foveal::store
