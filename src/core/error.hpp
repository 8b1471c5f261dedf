#pragma once

#include <foveal/foveal.h>

#include <stdexcept>
#include <string>

#include "core/text.hpp"

namespace foveal::core {

class Error : public std::runtime_error {
 public:
  Error(foveal_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  [[nodiscard]] foveal_status status() const noexcept { return status_; }

 private:
  foveal_status status_;
};

template <class... Arguments>
[[noreturn]] void fail(foveal_status status, fmt::format_string<const Arguments&...> pattern,
                       const Arguments&... arguments) {
  throw Error(status, core::format(pattern, arguments...));
}

// Refuses a caller's argument.
template <class... Arguments>
void require(bool holds, fmt::format_string<const Arguments&...> pattern,
             const Arguments&... arguments) {
  if (!holds) fail(FOVEAL_ERROR_INVALID_ARGUMENT, pattern, arguments...);
}

}  // namespace foveal::core
