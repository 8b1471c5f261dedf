#include "choices.hpp"

#include <limits>
#include <stdexcept>
#include <string_view>

namespace foveal::fuzz {

std::uint8_t Choices::byte() {
  if (rest_.empty()) return 0;
  const std::uint8_t first = rest_.front();
  rest_ = rest_.subspan(1);
  return first;
}

std::int64_t Choices::between(std::int64_t lowest, std::int64_t highest) {
  if (highest <= lowest) return lowest;
  const auto range = static_cast<std::uint64_t>(highest - lowest);
  std::uint64_t drawn = 0;
  for (std::uint64_t left = range; left != 0; left >>= 8U) drawn = drawn << 8U | byte();
  return lowest + static_cast<std::int64_t>(drawn % (range + 1));
}

std::int64_t Choices::extreme() {
  const std::uint64_t power = std::uint64_t{1}
                              << pick({0U, 7U, 10U, 16U, 25U, 28U, 30U, 31U, 32U, 48U, 62U, 63U});
  const std::uint64_t beside = power + static_cast<std::uint64_t>(between(-1, 1));
  return static_cast<std::int64_t>(one_in(4) ? 0 - beside : beside);
}

std::int64_t Choices::mostly(std::int64_t usual) {
  if (!one_in(64)) return usual;
  return one_in(2) ? extreme() : between(-2, 20);
}

float Choices::mostly_real(float usual) {
  using Limits = std::numeric_limits<float>;
  if (!one_in(16)) return usual;
  return pick({0.5F, -1.0F, Limits::min(), Limits::denorm_min(), Limits::max(), Limits::infinity(),
               Limits::quiet_NaN()});
}

std::string damaged(Choices& choices, std::string text) {
  while (choices.one_in(4)) {
    const auto at = static_cast<std::size_t>(choices.between(0, std::ssize(text)));
    const auto removed = choices.pick<std::size_t>({1, 0, 4, std::string::npos});
    const auto added = choices.pick<std::size_t>({1, 0, 30});
    text.replace(at, removed, added, static_cast<char>(choices.byte()));
  }
  return text;
}

void expect(bool holds, const std::string& promise) {
  if (!holds) throw std::logic_error("this does not hold: " + promise);
}

bool accepted(foveal_status status) {
  if (status == FOVEAL_OK) return true;
  const std::string message = foveal_last_error();
  expect(status == FOVEAL_ERROR_INVALID_ARGUMENT || status == FOVEAL_ERROR_UNSUPPORTED ||
             status == FOVEAL_ERROR_OUT_OF_MEMORY,
         "a failure is a refusal, unlike " + message);
  expect(!message.empty() && !message.ends_with(": "), "a refusal gives its reason");
  return false;
}

}  // namespace foveal::fuzz
