#include <gtest/gtest.h>

#include <functional>
#include <vector>

#include "plan/device/capabilities.hpp"
#include "plan/interface.hpp"

namespace foveal::plan {
namespace {

using CellOf = std::function<uint(uint lane, uint element)>;

uint nvidia(uint lane, uint element) {
  return (lane / 4 + element / 4 * 8) * 16 + lane % 4 * 2 + element % 2 + element / 2 % 2 * 8;
}

uint nvidia_transposed(uint lane, uint element) {
  return nvidia(lane, element) % 16 * 16 + nvidia(lane, element) / 16;
}

struct Gpu {
  MatrixUnit unit{16, 16};
  CellOf sum = nvidia, left = nvidia, right = nvidia_transposed;
  uint left_elements = 8;

  // What probe_lanes.comp would write.
  [[nodiscard]] std::vector<float> report() const {
    const uint lanes = unit.subgroup_size();
    const uint depth = unit.depth();
    std::vector<float> written(std::size_t{probe_tables} * lanes * PROBED_ELEMENTS, -1);
    const auto write = [&](uint table, uint elements, const CellOf& value) {
      for (uint slot = 0; slot < lanes * elements; ++slot) {
        written[(table * lanes + slot / elements) * PROBED_ELEMENTS + slot % elements] =
            static_cast<float>(value(slot / elements, slot % elements));
      }
    };
    const auto product = [&](uint cell, const CellOf& term_of) {
      uint total = 0;
      for (uint k = 0; k < depth; ++k) total += term_of(cell / unit.columns * depth + k, k);
      return total;
    };
    write(0, 8, sum);
    write(1, left_elements, left);
    if (!unit.is_transposed()) write(2, 8, right);
    write(3, 8, [&](uint lane, uint element) {
      const uint cell = 8 * lane + element;
      const uint n = cell % unit.columns;
      return cell + product(cell, [&](uint a, uint k) {
               return a * (k * unit.columns + n + n * depth + k);
             });
    });
    write(4, 8, [&](uint lane, uint element) {
      const uint cell = sum(lane, element);
      return 255 - cell + product(cell, [&](uint a, uint k) {
               const uint b = k * unit.columns + cell % unit.columns;
               return (255 - a) * (unit.is_transposed() ? b : 255 - b);
             });
    });
    return written;
  }

  [[nodiscard]] std::optional<LaneLayouts> lanes() const {
    const std::optional<MatrixUnit> tested = read_probe_report(report(), unit);
    EXPECT_TRUE(tested);
    return tested.value_or(unit).lanes;
  }
};

MatrixUnit unit_of(const char* profile) {
  return profile_named(profile).f16_matrices.value_or(MatrixUnit{});
}

TEST(LaneLayout, ReadsNvidiasAsTheProfileHasIt) {
  EXPECT_EQ(Gpu{}.lanes(), unit_of("nvidia").lanes);
}

TEST(LaneLayout, ReadsTheTransposedOnesAsTheProfilesHaveThem) {
  const CellOf whole_row = [](uint lane, uint e) { return lane % 16 * 16 + e; };
  const CellOf alternating = [](uint lane, uint e) { return lane % 16 * 16 + 2 * e + lane / 16; };
  const CellOf halves = [](uint lane, uint e) { return lane % 16 * 16 + lane / 16 * 8 + e; };
  const CellOf own_row = [](uint lane, uint e) { return lane * 8 + e; };
  for (const Gpu& gpu : {Gpu{unit_of("amd"), alternating, whole_row, {}, 16},
                         Gpu{unit_of("amd-rdna4"), halves, halves},
                         Gpu{unit_of("intel"), own_row, whole_row, {}, 16},
                         Gpu{unit_of("intel-arc-a"), own_row, whole_row, {}, 16}}) {
    const LaneLayouts found = gpu.lanes().value_or(LaneLayouts{});
    const LaneLayouts known = gpu.unit.lanes.value_or(LaneLayouts{});
    EXPECT_EQ(found.sum, known.sum);
    EXPECT_EQ(found.left.order, known.left.order);
    EXPECT_EQ(found.holds_whole_rows, known.holds_whole_rows);
  }
}

TEST(LaneLayout, FollowsOperandsWhoseElementsAreInAnotherOrder) {
  const CellOf swapped = [](uint lane, uint e) {
    return nvidia(lane, (e & 1U) | (e & 2U) << 1U | (e & 4U) >> 1U);
  };
  EXPECT_EQ(Gpu{.left = swapped}.lanes().value_or(LaneLayouts{}).left.order, 0x76325410);
}

TEST(LaneLayout, KeepsAUnitWhoseLayoutTheKernelsCannotUse) {
  const CellOf swizzled = [](uint lane, uint element) {
    return nvidia(lane ^ (lane >> 2U & 1U), element);
  };
  EXPECT_FALSE(Gpu{.sum = nvidia_transposed}.lanes());
  EXPECT_FALSE((Gpu{.sum = swizzled, .left = swizzled}.lanes()));
  const CellOf backwards = [](uint lane, uint e) { return lane * 16 + 15 - e; };
  const CellOf own_row = [](uint lane, uint e) { return lane * 8 + e; };
  EXPECT_FALSE((Gpu{unit_of("intel"), own_row, backwards, {}, 16}.lanes()));
}

TEST(LaneLayout, DropsALayoutOrAUnitThatFailsItsProduct) {
  const Gpu gpu;
  const std::size_t table_size = gpu.report().size() / probe_tables;
  std::vector<float> report = gpu.report();
  report[4 * table_size + 3] += 1;
  EXPECT_FALSE(read_probe_report(report, gpu.unit).value_or(unit_of("nvidia")).lanes);
  report[3 * table_size + 3] += 1;
  EXPECT_FALSE(read_probe_report(report, gpu.unit));
  EXPECT_FALSE(read_probe_report(std::vector<float>(report.size(), -1), gpu.unit));
}

}  // namespace
}  // namespace foveal::plan
