#include <latch>
#include <thread>

#include "decoders.hpp"

namespace foveal::tests {
namespace {

// They start together, so that they also meet in the first compilations.
TEST(Threads, EightDecodeOnOneDevice) {
  constexpr int count = 8;
  constexpr int steps = 24;
  std::array<int, count> wrong{};
  wrong.fill(-1);
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  const Device& shared = device();
  for (int number = 0; number < count; ++number) {
    threads.emplace_back([&, number] {
      start.arrive_and_wait();
      CachedDecoder cached(shared);
      ReplayedDecoder replayed(shared);
      wrong.at(static_cast<std::size_t>(number)) =
          wrong_steps(cached, 0, steps, 100 * number + 1) +
          wrong_steps(replayed, 0, steps, 100 * number + 50);
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, (std::array<int, count>{}));
}

}  // namespace
}  // namespace foveal::tests
