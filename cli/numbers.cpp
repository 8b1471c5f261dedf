#include "numbers.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <string>

#include "core/error.hpp"

namespace foveal::cli {
namespace {

// A script that was saved on Windows leaves a carriage return.
std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

bool is_made_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

}  // namespace

template <class Whole>
Whole parse_whole(std::string_view text, Whole least, Whole most) {
  std::string_view number = trimmed(text);
  const bool is_negative = number.starts_with('-');
  core::require(
      is_made_of(number.substr(is_negative || number.starts_with('+') ? 1 : 0), "0123456789"),
      "{:?} is not a whole number in decimal digits alone", text);
  if (number.starts_with('+')) number.remove_prefix(1);
  Whole value = 0;
  const bool fits =
      std::from_chars(std::to_address(number.begin()), std::to_address(number.end()), value).ec ==
      std::errc{};
  core::require(fits ? value >= least : !is_negative, "{:?} is less than {}", text, least);
  core::require(fits && value <= most, "{:?} is more than {}", text, most);
  return value;
}

template std::int64_t parse_whole(std::string_view, std::int64_t, std::int64_t);
template std::uint64_t parse_whole(std::string_view, std::uint64_t, std::uint64_t);

float parse_real(std::string_view text) {
  const std::string number(trimmed(text));
  char* end = nullptr;
  errno = 0;
  // Emscripten has no from_chars for floats. The locale is always "C" here.
  const float value = std::strtof(number.c_str(), &end);
  const bool fits = errno == 0;
  core::require(is_made_of(number, "0123456789+-.eE") && *end == '\0',
                "{:?} is not a number such as 0.125 or 1e-3, with a point and no commas", text);
  core::require(fits, "{:?} is too large for f32, or too close to 0", text);
  return value;
}

std::vector<std::int64_t> parse_list(std::string_view text, std::int64_t least, std::int64_t most) {
  std::vector<std::int64_t> values;
  // A comma may end it, as the shell cuts "64, 128" in two.
  for (std::string_view rest = trimmed(text); !rest.empty() || values.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    core::require(!item.empty(), "{:?} lacks a number", text);
    core::require(values.empty() || item.size() != 3 || !item.starts_with('0'),
                  "{:?} looks like one number, but commas separate the numbers of a list", text);
    values.push_back(parse_whole(item, least, most));
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
  }
  return values;
}

std::pair<std::size_t, std::size_t> parse_share(std::string_view text) {
  const std::size_t slash = text.find('/');
  core::require(slash != std::string_view::npos, "{:?} is not of the form I/N, as 2/5 is", text);
  const auto count = [&](std::string_view part) {
    try {
      return parse_whole<std::uint64_t>(part, 0, std::numeric_limits<std::size_t>::max());
    } catch (const core::Error& error) {
      core::fail(error.status(), "in {:?}, {}", text, error.what());
    }
  };
  return {count(text.substr(0, slash)), count(text.substr(slash + 1))};
}

}  // namespace foveal::cli
