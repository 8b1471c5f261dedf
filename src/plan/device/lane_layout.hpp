// A device's matrices, and which lane of a subgroup holds which of their elements.
//
// A lane_element is lane * 8 + element, and a cell is row * columns + column. On the devices seen
// so far each bit of the lane_element is one bit of the cell, so a layout fits in one constant, and
// one shader serves all.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace foveal::plan {

struct LaneLayout {
  std::uint32_t bits = 0;       // Nibble i: the cell bit that lane_element bit i stands for, or 15.
  std::uint32_t order = 0;      // Nibble i: a lane's element that comes i-th, row by row.
  std::uint32_t lane_rows = 0;  // Rows that a lane's elements lie in.

  bool operator==(const LaneLayout&) const = default;
};

// Of the result and the operands of a product. Transposed kernels have no use for the right one.
struct LaneLayouts {
  LaneLayout sum, left, right;
  // In a left matrix a lane has all of its row, in order. `left` then describes a sum's columns.
  bool holds_whole_rows = false;

  bool operator==(const LaneLayouts&) const = default;
};

// Multiplies rows x depth by depth x columns, with f32 sums.
struct MatrixUnit {
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  std::optional<LaneLayouts> lanes;
  std::uint32_t most_lanes = 0;  // Where the width of a subgroup cannot be chosen.
  // Not zero if the device is given the transposed product; see shaders/parts/matrix_types.glsl.
  std::uint32_t transposed_depth = 0;

  [[nodiscard]] bool is_transposed() const { return transposed_depth != 0; }
  [[nodiscard]] std::uint32_t depth() const { return is_transposed() ? transposed_depth : columns; }
  // Vulkan's kernels give each lane eight elements of a sum.
  [[nodiscard]] std::uint32_t subgroup_size() const {
    return most_lanes != 0 ? most_lanes : rows * columns / 8;
  }
};

// What a matrix has after a pass through shared memory: lane_element and cell are the same.
LaneLayout row_major_layout(std::uint32_t rows, std::uint32_t columns);

inline constexpr std::uint32_t probe_tables = 5;

// Reads the report of probe_lanes.comp, in which what no lane wrote is -1. Gives nothing if the
// unit failed its test. Otherwise the result has lane layouts if they are of the form above, and a
// lane's sums are its own part of a left matrix, or a shuffle away from it.
std::optional<MatrixUnit> read_probe_report(std::span<const float> report, MatrixUnit unit);

}  // namespace foveal::plan
