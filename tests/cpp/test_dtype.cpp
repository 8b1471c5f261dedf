#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>

#include "core/dtype.hpp"

namespace foveal::core {
namespace {

using Bytes = std::array<std::byte, 2>;

double widen(int bits, foveal_dtype dtype) {
  return load_element(std::bit_cast<Bytes>(static_cast<std::uint16_t>(bits)).data(), dtype);
}

int narrow(double value, foveal_dtype dtype) {
  Bytes bytes{};
  store_element(bytes.data(), dtype, value);
  return std::bit_cast<std::uint16_t>(bytes);
}

TEST(Dtype, KnowsTheLandmarks) {
  EXPECT_EQ(widen(0x3c00, FOVEAL_DTYPE_F16), 1);
  EXPECT_EQ(widen(0xfbff, FOVEAL_DTYPE_F16), -65504);
  EXPECT_EQ(widen(0x0001, FOVEAL_DTYPE_F16), 0x1p-24);
  EXPECT_EQ(widen(0x3f80, FOVEAL_DTYPE_BF16), 1);
  EXPECT_EQ(narrow(-HUGE_VAL, FOVEAL_DTYPE_F16), 0xfc00);
  EXPECT_TRUE(std::isnan(widen(narrow(NAN, FOVEAL_DTYPE_F16), FOVEAL_DTYPE_F16)));
}

TEST(Dtype, KeepsEveryValueAndRoundsEveryTieToEven) {
  for (const auto& [dtype, largest] :
       {std::pair(FOVEAL_DTYPE_F16, 0x7bff), {FOVEAL_DTYPE_BF16, 0x7f7f}}) {
    for (int bits = 0; bits < largest; ++bits) {
      ASSERT_EQ(narrow(widen(bits, dtype), dtype), bits);
      ASSERT_EQ(narrow((widen(bits, dtype) + widen(bits + 1, dtype)) / 2, dtype), bits + bits % 2);
    }
  }
}

}  // namespace
}  // namespace foveal::core
