#include "wgsl/unrolling.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/error.hpp"

namespace foveal::wgsl {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

// NOLINTBEGIN(misc-no-recursion): expressions and loops nest.
class Expression {
 public:
  Expression(std::string_view expression, std::string_view program, const Numbers& numbers)
      : rest_(expression), program_(program), numbers_(numbers) {}

  std::uint32_t sum() {
    std::uint32_t value = product();
    for (;;) {
      if (take('+')) {
        value += product();
      } else if (take('-')) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  // It ends at the first sign that it does not know, which has to be this one.
  std::string_view after(char end) {
    if (!take(end))
      core::fail(FOVEAL_ERROR_INTERNAL, "a loop's count has {:?} in it", rest_.substr(0, 20));
    return rest_;
  }

 private:
  bool take(char sign) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size()));
    if (!rest_.starts_with(sign)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::uint32_t product() {
    std::uint32_t value = factor();
    for (;;) {
      if (take('*')) {
        value *= factor();
      } else if (take('/')) {
        value /= std::max(factor(), 1U);
      } else {
        return value;
      }
    }
  }

  std::uint32_t factor() {
    if (take('(')) {
      const std::uint32_t value = sum();
      after(')');
      return value;
    }
    const auto is_in_word = [](unsigned char sign) {
      return std::isalnum(sign) != 0 || sign == '_';
    };
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_in_word));
    rest_.remove_prefix(word.size());
    std::uint32_t value = 0;
    if (std::from_chars(std::to_address(word.begin()), std::to_address(word.end()), value).ec ==
        std::errc{})
      return value;
    const auto given = numbers_.find(word);
    return given != numbers_.end() ? given->second : constant(word);
  }

  [[nodiscard]] std::uint32_t constant(std::string_view name) const {
    const std::size_t declared = std::min(program_.find(core::format("const {} ", name)),
                                          program_.find(core::format("const {}:", name)));
    if (declared == nowhere) core::fail(FOVEAL_ERROR_INTERNAL, "there is no constant {:?}", name);
    Expression definition(program_.substr(program_.find('=', declared) + 1), program_, numbers_);
    const std::uint32_t value = definition.sum();
    definition.after(';');
    return value;
  }

  std::string_view rest_;
  std::string_view program_;
  const Numbers& numbers_;
};

// With its braces.
std::string_view block_at_start(std::string_view text) {
  std::size_t end = text.find('{');
  for (int depth = 1; depth != 0; depth += text.at(end) == '{' ? 1 : -1)
    end = text.find_first_of("{}", end + 1);
  return text.substr(0, end + 1);
}

struct Expander {
  std::string_view program;
  const Numbers& numbers;
  bool unrolls;

  [[nodiscard]] std::string expanded(std::string_view rest) const {
    constexpr std::string_view keyword = "UNROLLED(";
    std::string result;
    for (std::size_t at = rest.find(keyword); at != nowhere; at = rest.find(keyword)) {
      result += rest.substr(0, at);
      rest.remove_prefix(at + keyword.size());
      const std::string_view index = rest.substr(0, rest.find(','));
      Expression count(rest.substr(index.size() + 1), program, numbers);
      const std::uint32_t turns = count.sum();
      rest = count.after(')');
      const std::string_view body = block_at_start(rest);
      rest.remove_prefix(body.size());
      result += loop(index, turns, expanded(body));
    }
    return result += rest;
  }

  // A `const` index needs no bounds check, but has to be in bounds even in a branch never taken.
  [[nodiscard]] std::string loop(std::string_view index, std::uint32_t turns,
                                 const std::string& body) const {
    if (!unrolls && turns > 1)
      return core::format("for (var {0} = 0u; {0} < kept_rolled({1}); {0}++){2}", index, turns,
                          body);
    std::string copies;
    for (std::uint32_t turn = 0; turn < turns; ++turn)
      copies += core::format("{{ const {} = {}u;{} }}\n", index, turn, body);
    return copies;
  }
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::string with_loops_expanded(std::string_view text, const Numbers& numbers, bool unrolls) {
  return Expander{text, numbers, unrolls}.expanded(text);
}

}  // namespace foveal::wgsl
