#include "plan/device/lane_layout.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <numeric>
#include <vector>

#include "plan/interface.hpp"

namespace foveal::plan {
namespace {

using Cells = std::vector<std::uint32_t>;  // By lane_element.

constexpr std::uint32_t lane_elements = 8;
constexpr std::uint32_t element_bits = 3;
constexpr std::uint32_t lane_element_bits = 8;
constexpr std::uint32_t unused_bit = 15;

enum Table : std::uint8_t { sum_cells, left_cells, right_cells, stored_product, filled_product };

// Each lane's elements, without the places that it left unwritten.
std::vector<float> table_in(std::span<const float> report, Table table) {
  const std::size_t size = report.size() / probe_tables;
  std::vector<float> written;
  std::ranges::remove_copy(report.subspan(table * size, size), std::back_inserter(written), -1.0F);
  return written;
}

// Empty unless the table is a permutation of so many.
Cells cells_in(const std::vector<float>& table, std::size_t count) {
  Cells cells;
  std::vector<bool> is_held(count);
  for (const float value : table) {
    const bool is_cell = value >= 0 && value < static_cast<float>(count);
    if (!is_cell || is_held[static_cast<std::uint32_t>(value)]) return {};
    cells.push_back(static_cast<std::uint32_t>(value));
    is_held[cells.back()] = true;
  }
  return cells.size() == count ? cells : Cells();
}

bool moves_single_bits(const Cells& cells) {
  for (std::uint32_t lane_element = 1; lane_element < cells.size(); ++lane_element) {
    const std::uint32_t top = std::bit_floor(lane_element);
    if (!std::has_single_bit(cells[top]) ||
        cells[lane_element] != (cells[top] | cells[lane_element - top])) {
      return false;
    }
  }
  return !cells.empty();
}

LaneLayout layout_of(const Cells& cells, std::uint32_t columns) {
  LaneLayout layout;
  for (std::uint32_t bit = 0; bit < lane_element_bits; ++bit) {
    const std::uint32_t lane_element = 1U << bit;
    const auto moved = lane_element < cells.size()
                           ? static_cast<std::uint32_t>(std::countr_zero(cells[lane_element]))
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

// What the probe multiplies. All the numbers are integers that f32 holds exactly.
float expected_product(const MatrixUnit& unit, Table table, std::uint32_t cell) {
  const auto backwards = [](std::uint32_t number) { return 255 - number; };
  const std::uint32_t row = cell / unit.columns;
  const std::uint32_t column = cell % unit.columns;
  std::uint32_t total = table == stored_product ? cell : backwards(cell);
  for (std::uint32_t term = 0; term < unit.depth(); ++term) {
    const std::uint32_t left = row * unit.depth() + term;
    const std::uint32_t right = term * unit.columns + column;
    total += table == stored_product
                 ? left * (right + column * unit.depth() + term)
                 : backwards(left) * (unit.is_transposed() ? right : backwards(right));
  }
  return static_cast<float>(total);
}

bool is_right(std::span<const float> report, const MatrixUnit& unit, Table table,
              const Cells& cells) {
  return std::ranges::equal(table_in(report, table), cells, {}, {}, [&](std::uint32_t cell) {
    return expected_product(unit, table, cell);
  });
}

// Lane l has row l mod rows, of a sum and of a left matrix.
bool holds_whole_rows(const Cells& sum, const std::vector<float>& left, const MatrixUnit& unit) {
  if (!unit.is_transposed() || unit.depth() != PROBED_ELEMENTS) return false;
  std::vector<float> expected(std::size_t{unit.subgroup_size()} * unit.depth());
  for (std::uint32_t lane_element = 0; lane_element < sum.size(); ++lane_element) {
    if (sum[lane_element] / unit.columns != lane_element / lane_elements % unit.rows) return false;
  }
  for (std::uint32_t lane_element = 0; lane_element < expected.size(); ++lane_element)
    expected[lane_element] = static_cast<float>(lane_element % (unit.rows * unit.depth()));
  return left == expected;
}

std::optional<LaneLayouts> layouts_in(std::span<const float> report, const MatrixUnit& unit,
                                      const Cells& sum) {
  if (!moves_single_bits(sum) || !is_right(report, unit, filled_product, sum)) return std::nullopt;
  const LaneLayout in_order = row_major_layout(unit.rows, unit.columns);
  LaneLayouts layouts{layout_of(sum, unit.columns), in_order, in_order};
  layouts.holds_whole_rows = holds_whole_rows(sum, table_in(report, left_cells), unit);
  if (layouts.holds_whole_rows) return layouts;

  const Cells left = cells_in(table_in(report, left_cells), sum.size());
  if (!moves_single_bits(left)) return std::nullopt;
  layouts.left = layout_of(left, unit.columns);
  if ((layouts.sum.bits ^ layouts.left.bits) >> (4 * element_bits) != 0) return std::nullopt;
  if (unit.is_transposed()) return layouts;

  const Cells right = cells_in(table_in(report, right_cells), sum.size());
  if (!moves_single_bits(right)) return std::nullopt;
  layouts.right = layout_of(right, unit.columns);
  return layouts;
}

Cells cells_in_order(std::uint32_t rows, std::uint32_t columns) {
  Cells cells(std::size_t{rows} * columns);
  std::iota(cells.begin(), cells.end(), 0);
  return cells;
}

}  // namespace

LaneLayout row_major_layout(std::uint32_t rows, std::uint32_t columns) {
  return layout_of(cells_in_order(rows, columns), columns);
}

std::optional<MatrixUnit> read_probe_report(std::span<const float> report, MatrixUnit unit) {
  const Cells in_order = cells_in_order(unit.rows, unit.columns);
  const Cells sum = cells_in(table_in(report, sum_cells), in_order.size());
  if (sum.empty() || !is_right(report, unit, stored_product, in_order)) return std::nullopt;
  unit.lanes = layouts_in(report, unit, sum);
  return unit;
}

}  // namespace foveal::plan
