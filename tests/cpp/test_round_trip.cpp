#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "core/round_trip.hpp"

namespace foveal::tests {
namespace {

core::Tensor words_at(std::vector<std::int32_t>& memory, const core::Axes& shape) {
  return {.host = reinterpret_cast<std::byte*>(memory.data()),
          .dtype = FOVEAL_DTYPE_I32,
          .shape = shape,
          .strides = core::dense_strides(shape)};
}

TEST(RoundTrip, ThreadsCopyALargeTensorAsOneDoes) {
  for (const core::Axes& shape : std::vector<core::Axes>{
           {3, 5, 1501, 128}, {1, 7, 3001, 128}, {1, 1, 17'001, 128}, {1, 1, 1, 2'100'001}}) {
    std::vector<std::int32_t> given(
        static_cast<std::size_t>(shape[0] * shape[1] * shape[2] * shape[3]));
    std::iota(given.begin(), given.end(), 1);
    core::Tensor source = words_at(given, shape);
    for (const bool is_reversed : {false, true}) {
      if (is_reversed) {
        source.offset_bytes = (shape[2] - 1) * source.stride_bytes(core::token_axis);
        source.strides[core::token_axis] *= -1;
      }
      std::vector<std::int32_t> alone(given.size());
      std::vector<std::int32_t> shared(given.size());
      core::copy_elements(source, words_at(alone, shape));
      core::copy_staged(source, words_at(shared, shape));
      EXPECT_TRUE(alone == shared) << shape[2] << " tokens, reversed: " << is_reversed;
    }
  }
}

}  // namespace
}  // namespace foveal::tests
