#pragma once

#include <fmt/base.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace foveal::core {

// The caller's word for a tensor, for errors. A call copies hundreds of these, so unlike a string
// it is plain bytes. Names come from the library, and the longest has room to spare.
class TensorName {
 public:
  // NOLINTBEGIN(*-explicit-*): it stands where a string would.
  constexpr TensorName() = default;
  constexpr TensorName(std::string_view text)
      : size_(static_cast<std::uint8_t>(std::min(text.size(), most_letters))) {
    std::copy_n(text.begin(), size_, letters_.begin());
  }
  constexpr TensorName(const char* text) : TensorName(std::string_view(text)) {}
  TensorName(const std::string& text) : TensorName(std::string_view(text)) {}
  constexpr operator std::string_view() const { return {letters_.data(), size_}; }
  // NOLINTEND(*-explicit-*)

 private:
  static constexpr std::size_t most_letters = 39;

  std::array<char, most_letters> letters_{};
  std::uint8_t size_ = 0;
};

}  // namespace foveal::core

template <>
struct fmt::formatter<foveal::core::TensorName> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(std::string_view name, format_context& context) {
    return std::copy_n(name.begin(), name.size(), context.out());
  }
};
