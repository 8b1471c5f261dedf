#include <algorithm>
#include <set>

#include "core/overlap.hpp"
#include "runtime/devices.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

std::set<std::int64_t> bytes_of(const core::Tensor& tensor) {
  std::set<std::int64_t> bytes;
  core::for_each_row(tensor.shape, [&](const core::Axes& row) {
    const std::int64_t size = core::size_of(tensor.dtype);
    std::int64_t start = tensor.offset_bytes;
    for (std::size_t axis = 0; axis < row.size(); ++axis)
      start += row[axis] * tensor.strides[axis] * size;
    for (std::int64_t at = 0; at < tensor.shape.back() * size; ++at)
      bytes.insert(start + at / size * tensor.strides.back() * size + at % size);
  });
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  const auto buffer = runtime::open_device({})->create_buffer(16);
  check::Random random(3);
  const auto any_view = [&] {
    core::Tensor view{.buffer = buffer,
                      .offset_bytes = random.between(0, 200),
                      .dtype = random.pick({check::f32, check::f16, FOVEAL_DTYPE_BOOL})};
    for (std::int64_t& size : view.shape) size = random.between(1, 3);
    for (std::int64_t& stride : view.strides) stride = random.between(-40, 40);
    return view;
  };
  int overlapping = 0;
  for (int round = 0; round < 3000; ++round) {
    const core::Tensor a = any_view();
    const core::Tensor b = any_view();
    const std::set<std::int64_t> in_a = bytes_of(a);
    const bool expected =
        std::ranges::any_of(bytes_of(b), [&](std::int64_t byte) { return in_a.contains(byte); });
    ASSERT_EQ(core::overlap(a, b), expected) << round;
    overlapping += expected ? 1 : 0;
  }
  EXPECT_GT(overlapping, 300);
  EXPECT_LT(overlapping, 2700);
}

}  // namespace
}  // namespace foveal::tests
