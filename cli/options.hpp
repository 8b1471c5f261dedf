// The kinds of option that the grammar is made of. Use these in place of CLI11's add_option, which
// misreads numbers, and takes empty text for an option that was not given.
#pragma once

#include <CLI/CLI.hpp>
#include <concepts>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "core/error.hpp"
#include "numbers.hpp"

namespace foveal::cli {

// Puts the option's name before the message of a refusal.
template <class Body>
auto parsing(const std::string& flag, Body body) {
  try {
    return body();
  } catch (const core::Error& error) {
    throw CLI::ValidationError(flag, error.what());
  }
}

inline CLI::Option* add_parsed(CLI::App& app, const std::string& flag, const std::string& help,
                               const std::function<void(const std::string&)>& take) {
  const auto take_word = [flag, take](const std::string& word) {
    parsing(flag, [&] { take(word); });
  };
  return app.add_option_function<std::string>(flag, take_word, help);
}

// For an option that can be repeated.
inline CLI::Option* add_each(CLI::App& app, const std::string& flag, const std::string& help,
                             const std::function<void(const std::vector<std::string>&)>& take) {
  const auto take_words = [flag, take](const std::vector<std::string>& words) {
    parsing(flag, [&] { take(words); });
  };
  return app.add_option_function<std::vector<std::string>>(flag, take_words, help);
}

// Its help shows the default, unless that is 0.
template <std::integral Whole>
CLI::Option* add_whole(CLI::App& app, const std::string& flag, Whole& value,
                       const std::string& help = "", std::type_identity_t<Whole> least = 0,
                       std::type_identity_t<Whole> most = std::numeric_limits<Whole>::max()) {
  using Wide = std::conditional_t<std::is_signed_v<Whole>, std::int64_t, std::uint64_t>;
  const auto take = [&value, least, most](const std::string& word) {
    value = static_cast<Whole>(parse_whole<Wide>(word, least, most));
  };
  return add_parsed(app, flag, help, take)
      ->type_name("INT")
      ->default_str(value != 0 ? std::to_string(value) : "");
}

CLI::Option* add_real(CLI::App& app, const std::string& flag, auto& value,
                      const std::string& help) {
  return add_parsed(app, flag, help,
                    [&value](const std::string& word) { value = parse_real(word); })
      ->type_name("FLOAT");
}

// `values` holds the default.
template <std::integral Whole>
CLI::Option* add_list(CLI::App& app, const std::string& flag, std::vector<Whole>& values,
                      const std::string& help, std::int64_t least, std::int64_t most) {
  const auto take = [&values, least, most](const std::vector<std::string>& words) {
    values.clear();
    for (const std::string& word : words) {
      for (const std::int64_t value : parse_list(word, least, most))
        values.push_back(static_cast<Whole>(value));
    }
  };
  return add_each(app, flag, help, take)
      ->type_name("INT,...")
      ->default_str(core::join(values, ","));
}

// Empty text is what a shell makes of a variable that was never set.
inline CLI::Option* add_text(CLI::App& app, const std::string& flag, std::string& text,
                             const std::string& help = "") {
  return add_parsed(app, flag, help, [&text](const std::string& word) {
    core::require(!word.empty(), "\"\" names nothing");
    text = word;
  });
}

template <class Value>
using Names = std::map<std::string, Value>;

// These two take only the names, where CLI11's transformers would take the numbers behind them too.
template <class Value>
CLI::Option* add_choice(CLI::App& app, const std::string& flag, const Names<Value>& names,
                        auto& value, const std::string& help) {
  const auto take = [names, &value](const std::string& word) { value = names.at(word); };
  return add_parsed(app, flag, help, take)->check(CLI::IsMember(names));
}

template <class Value>
CLI::Option* add_choices(CLI::App& app, const std::string& flag, const Names<Value>& names,
                         const std::function<void(const Value&)>& take, const std::string& help) {
  const auto take_all = [names, take](const std::vector<std::string>& words) {
    for (const std::string& word : words) take(names.at(word));
  };
  return add_each(app, flag, help, take_all)->check(CLI::IsMember(names))->allow_extra_args(false);
}

template <class Value>
std::function<void(const Value&)> onto(std::vector<Value>& list) {
  return [&list](const Value& value) { list.push_back(value); };
}

}  // namespace foveal::cli
