#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "core/recycler.hpp"

namespace foveal::core {
namespace {

class Recycling : public testing::Test {
 protected:
  // Each item shares this, so its count says how many are alive.
  using Item = std::shared_ptr<int>;

  Recycler<Item>::Lease lease(std::uint64_t bytes) {
    return recycler_.lease(bytes, [&](std::uint64_t size_bytes) {
      EXPECT_GE(size_bytes, bytes);
      ++*made_;
      return made_;
    });
  }
  [[nodiscard]] std::size_t kept_of(std::size_t count, std::uint64_t bytes) {
    std::vector<Recycler<Item>::Lease> leases;
    leases.reserve(count);
    for (std::size_t index = 0; index < count; ++index) leases.push_back(lease(bytes));
    leases.clear();
    return static_cast<std::size_t>(made_.use_count()) - 1;
  }

  Item made_ = std::make_shared<int>(0);
  Recycler<Item> recycler_;
};

TEST_F(Recycling, AGrowingNeedSeldomMakesANewItem) {
  for (std::uint64_t bytes = (1 << 20) + 1; bytes <= 2 << 20; bytes += 256) lease(bytes);
  EXPECT_EQ(*made_, 4);
}

TEST_F(Recycling, KeepsABoundedNumberOfBytes) {
  EXPECT_EQ(kept_of(1, most_recycled_bytes + 1), 0);
  EXPECT_EQ(kept_of(9, most_recycled_bytes / 4), 4);
}

TEST_F(Recycling, KeepsABoundedNumberOfItems) { EXPECT_EQ(kept_of(200, 1), most_recycled_items); }

}  // namespace
}  // namespace foveal::core
