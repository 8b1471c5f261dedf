#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <vector>

#include "plan/capabilities.hpp"

namespace foveal::plan {
namespace {

constexpr std::uint32_t size = 16;
constexpr std::uint32_t slots = size * size;
using CellOf = std::function<std::uint32_t(std::uint32_t lane, std::uint32_t element)>;

std::uint32_t nvidia(std::uint32_t lane, std::uint32_t element) {
  return (lane / 4 + element / 4 * 8) * size + lane % 4 * 2 + element % 2 + element / 2 % 2 * 8;
}

std::uint32_t nvidia_transposed(std::uint32_t lane, std::uint32_t element) {
  return nvidia(lane, element) % size * size + nvidia(lane, element) / size;
}

// What the probe would report on a device with these layouts.
std::vector<float> report_of(const CellOf& sum, const CellOf& left, const CellOf& right) {
  std::vector<float> report;
  std::array<std::array<std::uint32_t, slots>, 3> slot_in{};
  for (const CellOf* layout : {&sum, &left, &right}) {
    for (std::uint32_t slot = 0; slot < slots; ++slot) {
      slot_in[report.size() / slots][(*layout)(slot / 8, slot % 8)] = slot;
      report.push_back(static_cast<float>((*layout)(slot / 8, slot % 8)));
    }
  }
  for (std::uint32_t slot = 0; slot < slots; ++slot) {
    const std::uint32_t cell = sum(slot / 8, slot % 8);
    std::uint32_t total = slot;
    for (std::uint32_t i = 0; i < size; ++i)
      total += slot_in[1][cell / size * size + i] * slot_in[2][i * size + cell % size];
    report.push_back(static_cast<float>(total));
  }
  return report;
}

TEST(LaneLayout, ReadsNvidiasAsTheProfileHasIt) {
  const LaneLayouts found =
      read_probe_report(report_of(nvidia, nvidia, nvidia_transposed), size).value_or(LaneLayouts{});
  const LaneLayouts profile =
      profile_named("nvidia").f16_matrices.value_or(MatrixUnit{}).lanes.value_or(LaneLayouts{});
  EXPECT_EQ(found.sum.lane_rows, 2);
  for (const auto use : {&LaneLayouts::sum, &LaneLayouts::left, &LaneLayouts::right}) {
    EXPECT_EQ((found.*use).bits, (profile.*use).bits);
    EXPECT_EQ((found.*use).order, (profile.*use).order);
    EXPECT_EQ((found.*use).lane_rows, (profile.*use).lane_rows);
  }
}

TEST(LaneLayout, FollowsOperandsWhoseElementsAreInAnotherOrder) {
  const CellOf swapped = [](std::uint32_t lane, std::uint32_t e) {
    return nvidia(lane, (e & 1U) | (e & 2U) << 1U | (e & 4U) >> 1U);
  };
  EXPECT_EQ(read_probe_report(report_of(nvidia, swapped, nvidia), size)
                .value_or(LaneLayouts{})
                .left.order,
            0x76325410);
}

TEST(LaneLayout, RefusesWhatTheKernelsCannotUse) {
  const CellOf swizzled = [](std::uint32_t lane, std::uint32_t element) {
    return nvidia(lane ^ (lane >> 2U & 1U), element);
  };
  EXPECT_FALSE(read_probe_report(report_of(nvidia_transposed, nvidia, nvidia), size));
  EXPECT_FALSE(read_probe_report(report_of(swizzled, swizzled, nvidia), size));
  EXPECT_FALSE(read_probe_report(std::vector<float>(std::size_t{probe_tables} * slots, -1), size));
}

TEST(LaneLayout, RefusesALayoutThatFailsTheTestProduct) {
  std::vector<float> report = report_of(nvidia, nvidia, nvidia_transposed);
  report.back() += 1;
  EXPECT_FALSE(read_probe_report(report, size));
}

}  // namespace
}  // namespace foveal::plan
