// Results go to stdout, and progress to stderr.
#pragma once

#include <cstdio>
#include <foveal/foveal.hpp>
#include <nlohmann/json.hpp>
#include <string>

#include "core/text.hpp"

namespace foveal::cli {

using Json = nlohmann::ordered_json;

// Throws if stdout does not take it.
void put(const std::string& text, std::FILE* stream);

template <class... Arguments>
void print(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  put(core::format(pattern, arguments...), stdout);
}

template <class... Arguments>
void progress(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  put(core::format(pattern, arguments...), stderr);
}

void print_json(const Json& json);
Json to_json(const DeviceInfo& info);
std::string to_text(const DeviceInfo& info);
// The summary of an explanation: the kernels, joined by " + ".
std::string first_line(const std::string& text);

}  // namespace foveal::cli
