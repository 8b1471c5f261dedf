#include "core/blocks.hpp"

#include <algorithm>

#include "core/arguments.hpp"
#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

std::int64_t offset_of(const Blocks& blocks, std::int64_t layout, std::int64_t row) {
  return blocks.row_offsets.host_integer({0, layout, 0, row});
}

void check_offset(const Blocks& blocks, std::int64_t layout, std::int64_t row, std::int64_t least) {
  const std::int64_t offset = offset_of(blocks, layout, row);
  require(offset >= least && offset <= blocks.most_listed(),
          "{}[{}, {}] is {}, outside the range {} to {}; offsets never fall or pass {}",
          blocks.row_offsets.name, layout, row, offset, least, blocks.most_listed(),
          blocks.columns.name);
}

void check_columns(const Blocks& blocks, std::int64_t layout, std::int64_t row,
                   std::int64_t column_count) {
  std::vector<std::int64_t> columns = blocks.listed(layout, row);
  std::int64_t place = offset_of(blocks, layout, row);
  for (const std::int64_t column : columns) {
    require(column >= 0 && column < column_count, "{}[{}, {}] is {}, outside the range 0 to {}",
            blocks.columns.name, layout, place++, column, column_count - 1);
  }
  std::ranges::sort(columns);
  if (const auto twice = std::ranges::adjacent_find(columns); twice != columns.end()) {
    fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{} lists column {} twice in row {} of layout {}",
         blocks.columns.name, *twice, row, layout);
  }
}

}  // namespace

std::int64_t Blocks::column_count(std::int64_t keys) const {
  return std::max(rows(), divide_up(keys, size));
}

std::vector<std::int64_t> Blocks::rows_of(std::span<const Positions> queries) const {
  std::vector<std::int64_t> found;
  for (const auto [begin, end] : queries) {
    const std::int64_t last = std::min(end, rows() * size) - 1;
    const std::int64_t first = std::max<std::int64_t>(begin, 0);
    for (std::int64_t row = first / size; first <= last && row <= last / size; ++row)
      found.push_back(row);
  }
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

std::vector<std::int64_t> Blocks::listed(std::int64_t layout, std::int64_t row) const {
  std::vector<std::int64_t> found;
  const std::int64_t end = offset_of(*this, layout, row + 1);
  for (std::int64_t place = offset_of(*this, layout, row); place < end; ++place)
    found.push_back(columns.host_integer({0, layout, 0, place}));
  return found;
}

void check_block_size(const char* name, std::int64_t size) {
  require(size == 16 || size == 32 || size == 64 || size == 128,
          "{} is {}, but must be 16, 32, 64 or 128", name, size);
}

void check_covered_tokens(const char* name, std::int64_t rows, std::int64_t block_size) {
  require(rows * block_size <= max_length, "{} covers {} tokens, and the limit is {}", name,
          rows * block_size, max_length);
}

Blocks read_blocks(const foveal_blocks& given, const BlockNames& names) {
  constexpr Form offsets_form{2, {head_axis, channel_axis}, "[layouts, block rows + 1]"};
  constexpr Form columns_form{2, {head_axis, channel_axis}, "[layouts, max_nnz]"};
  require(std::ranges::max(given.reserved) == 0, "blocks sets a reserved member");
  Argument row_offsets(names.row_offsets, given.row_offsets, offsets_form);
  Argument columns(names.columns, given.columns, columns_form);
  Blocks blocks{row_offsets.of_i32(), columns.of_i32(), given.block_size};
  if (!blocks && !blocks.columns && blocks.size == 0) return blocks;

  row_offsets.required();
  columns.required().of_shape({1, blocks.layouts(), 1, blocks.most_listed()});
  check_block_size(names.block_size, blocks.size);
  require(blocks.layouts() >= 1 && blocks.layouts() <= max_heads,
          "{} has {} layouts, outside the limits of 1 to {}", names.row_offsets, blocks.layouts(),
          max_heads);
  require(blocks.rows() >= 0, "{} has 0 offsets in a layout, but needs at least 1",
          names.row_offsets);
  check_covered_tokens(names.row_offsets, blocks.rows(), blocks.size);
  return blocks;
}

void check_layout(const Blocks& blocks, std::int64_t keys,
                  std::optional<std::span<const Positions>> queries) {
  constexpr std::int64_t most_checked_whole = 4096;
  if (blocks.row_offsets.host == nullptr) return;
  const Positions all{0, blocks.rows() * blocks.size};
  const bool is_small = blocks.layouts() * blocks.most_listed() <= most_checked_whole;
  const std::vector<std::int64_t> rows =
      blocks.rows_of(queries && !is_small ? *queries : std::span(&all, 1));
  for (std::int64_t layout = 0; layout < blocks.layouts(); ++layout) {
    check_offset(blocks, layout, 0, 0);
    for (const std::int64_t row : rows) {
      check_offset(blocks, layout, row, 0);
      check_offset(blocks, layout, row + 1, offset_of(blocks, layout, row));
    }
    if (blocks.columns.host == nullptr) continue;
    for (const std::int64_t row : rows)
      check_columns(blocks, layout, row, blocks.column_count(keys));
  }
}

}  // namespace foveal::core
