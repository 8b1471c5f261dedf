#include "plan/lane_layout.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <vector>

namespace foveal::plan {
namespace {

using Cells = std::vector<std::uint32_t>;  // By slot.

constexpr std::uint32_t lane_elements = 8;
constexpr std::uint32_t element_bits = 3;
constexpr std::uint32_t slot_bits = 8;
constexpr std::uint32_t unused_bit = 15;

// Empty unless the table is a permutation.
Cells cells_in(std::span<const float> table) {
  Cells cells;
  std::vector<bool> is_held(table.size());
  for (const float value : table) {
    const bool is_cell = value >= 0 && value < static_cast<float>(table.size());
    if (!is_cell || is_held[static_cast<std::uint32_t>(value)]) return {};
    cells.push_back(static_cast<std::uint32_t>(value));
    is_held[cells.back()] = true;
  }
  return cells;
}

bool moves_single_bits(const Cells& cells) {
  for (std::uint32_t slot = 1; slot < cells.size(); ++slot) {
    const std::uint32_t top = std::bit_floor(slot);
    if (!std::has_single_bit(cells[top]) || cells[slot] != (cells[top] | cells[slot - top])) {
      return false;
    }
  }
  return !cells.empty();
}

LaneLayout layout_of(const Cells& cells, std::uint32_t columns) {
  LaneLayout layout;
  for (std::uint32_t bit = 0; bit < slot_bits; ++bit) {
    const std::uint32_t slot = 1U << bit;
    const auto moved = slot < cells.size()
                           ? static_cast<std::uint32_t>(std::countr_zero(cells[slot]))
                           : unused_bit;
    layout.bits |= moved << (4 * bit);
  }
  std::array<std::uint32_t, lane_elements> elements{};
  std::iota(elements.begin(), elements.end(), 0);
  std::ranges::sort(elements, {}, [&](std::uint32_t element) { return cells[element]; });
  for (std::uint32_t rank = 0; rank < lane_elements; ++rank)
    layout.order |= elements[rank] << (4 * rank);
  layout.lane_rows =
      1U << static_cast<std::uint32_t>(std::popcount(cells[lane_elements - 1] / columns));
  return layout;
}

// The probe fills each element with its slot. All the numbers are integers that f32 holds exactly.
bool product_is_right(const Cells& sum, const Cells& left, const Cells& right,
                      std::span<const float> product, std::uint32_t size) {
  Cells left_values(left.size());
  Cells right_values(right.size());
  for (std::uint32_t slot = 0; slot < left.size(); ++slot) {
    left_values[left[slot]] = slot;
    right_values[right[slot]] = slot;
  }
  for (std::uint32_t slot = 0; slot < sum.size(); ++slot) {
    const std::uint32_t row = sum[slot] / size;
    const std::uint32_t column = sum[slot] % size;
    std::uint32_t expected = slot;
    for (std::uint32_t i = 0; i < size; ++i) {
      expected += left_values[row * size + i] * right_values[i * size + column];
    }
    if (product[slot] != static_cast<float>(expected)) return false;
  }
  return true;
}

}  // namespace

LaneLayout row_major_layout(std::uint32_t rows, std::uint32_t columns) {
  Cells cells(std::size_t{rows} * columns);
  std::iota(cells.begin(), cells.end(), 0);
  return layout_of(cells, columns);
}

std::optional<LaneLayouts> read_probe_report(std::span<const float> report, std::uint32_t size) {
  const std::size_t slots = std::size_t{size} * size;
  const auto table = [&](std::size_t index) { return report.subspan(index * slots, slots); };
  const Cells sum = cells_in(table(0));
  const Cells left = cells_in(table(1));
  const Cells right = cells_in(table(2));
  if (!moves_single_bits(sum) || !moves_single_bits(left) || !moves_single_bits(right) ||
      !product_is_right(sum, left, right, table(3), size)) {
    return std::nullopt;
  }
  const LaneLayouts layouts{layout_of(sum, size), layout_of(left, size), layout_of(right, size)};
  const bool same_lane_bits = (layouts.sum.bits ^ layouts.left.bits) >> (4 * element_bits) == 0;
  return same_lane_bits ? std::optional(layouts) : std::nullopt;
}

}  // namespace foveal::plan
