// Which lane of a subgroup holds which element of a cooperative matrix.
//
// A slot is lane * 8 + element, and a cell is row * columns + column. On the devices seen so far
// each bit of the slot is one bit of the cell, so a layout fits in one constant, and one shader
// serves all.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace foveal::plan {

struct LaneLayout {
  std::uint32_t bits = 0;       // Nibble i: the cell bit that slot bit i stands for, or 15.
  std::uint32_t order = 0;      // Nibble i: a lane's element that comes i-th, row by row.
  std::uint32_t lane_rows = 0;  // Rows that a lane's elements lie in.
};

// Of the result and the operands of a product.
struct LaneLayouts {
  LaneLayout sum, left, right;
};

// What a matrix has after a pass through shared memory: slot and cell are the same.
LaneLayout row_major_layout(std::uint32_t rows, std::uint32_t columns);

inline constexpr std::uint32_t probe_tables = 4;

// Reads the report of probe_lanes.comp on square matrices. Gives nothing unless the layouts have
// the form above, a lane holds the same cells of a sum and a left matrix, and the test product is
// right.
std::optional<LaneLayouts> read_probe_report(std::span<const float> report, std::uint32_t size);

}  // namespace foveal::plan
