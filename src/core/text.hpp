// Formatting. fmt is compiled into text.cpp alone, which keeps the build short and the library free
// of a run-time dependency.
#pragma once

#include <fmt/base.h>

#include <string>

namespace foveal::core {

std::string format_packed(fmt::string_view pattern, fmt::format_args arguments);

template <class... Arguments>
std::string format(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  return format_packed(pattern.str, fmt::make_format_args(arguments...));
}

template <class Range>
std::string join(Range&& items, const char* separator) {
  std::string text;
  const char* before = "";
  for (const auto& item : items) {
    text += core::format("{}{}", before, item);
    before = separator;
  }
  return text;
}

}  // namespace foveal::core
