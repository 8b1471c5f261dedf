#pragma once

#include <algorithm>
#include <cctype>
#include <string_view>

namespace foveal::files {

// In any case. `ending` is in lower case.
inline bool has_ending(std::string_view name, std::string_view ending) {
  const auto lower = [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); };
  return name.size() >= ending.size() &&
         std::ranges::equal(name.substr(name.size() - ending.size()), ending, {}, lower);
}

}  // namespace foveal::files
