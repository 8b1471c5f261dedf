#include "core/text.hpp"

#include <fmt/format.h>

namespace foveal::core {

std::string format_packed(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace foveal::core
