#include "core/sized_struct.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "core/error.hpp"

namespace foveal::core {

void check_struct_size(std::size_t given_bytes, std::size_t least_bytes, std::size_t own_bytes) {
  constexpr std::size_t most_bytes = 65536;
  require(given_bytes >= least_bytes && given_bytes <= most_bytes,
          "struct_size is {}, but must be the size of the struct, {}", given_bytes, own_bytes);
}

void copy_sized_struct(const void* source, std::size_t source_bytes, void* destination,
                       std::size_t destination_bytes) {
  const std::size_t common_bytes = std::min(source_bytes, destination_bytes);
  const auto unknown =
      std::span(static_cast<const std::byte*>(source), source_bytes).subspan(common_bytes);
  if (!std::ranges::all_of(unknown, [](std::byte byte) { return byte == std::byte{0}; })) {
    fail(FOVEAL_ERROR_UNSUPPORTED, "the struct sets a member from a later release of Foveal");
  }
  std::memset(destination, 0, destination_bytes);
  std::memcpy(destination, source, common_bytes);
}

}  // namespace foveal::core
