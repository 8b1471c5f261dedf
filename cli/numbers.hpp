// Numbers as they are typed. CLI11 alone would read 0,125 as 125, 010 as 8 and empty text as 0, so
// every number in an option comes through here. These throw a core::Error that quotes the text.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace foveal::cli {

// Decimal digits, with a sign if need be. `Whole` is std::int64_t or std::uint64_t.
template <class Whole>
Whole parse_whole(std::string_view text, Whole least, Whole most);

// With a point or an exponent if need be, and within the range of f32.
float parse_real(std::string_view text);

// Whole numbers between commas.
std::vector<std::int64_t> parse_list(std::string_view text, std::int64_t least, std::int64_t most);

// As in 2/5.
std::pair<std::size_t, std::size_t> parse_share(std::string_view text);

}  // namespace foveal::cli
