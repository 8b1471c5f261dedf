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

void check_offsets(const Blocks& blocks, std::int64_t layout) {
  std::int64_t before = 0;
  for (std::int64_t row = 0; row <= blocks.rows(); ++row) {
    const std::int64_t offset = offset_of(blocks, layout, row);
    require(offset >= before && offset <= blocks.most_listed(),
            "{}[{}, {}] is {}, outside the range {} to {}; offsets never fall or pass {}",
            blocks.row_offsets.name, layout, row, offset, before, blocks.most_listed(),
            blocks.columns.name);
    before = offset;
  }
}

void check_columns(const Blocks& blocks, std::int64_t layout, std::int64_t column_count) {
  for (std::int64_t row = 0; row < blocks.rows(); ++row) {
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
}

}  // namespace

std::int64_t Blocks::column_count(std::int64_t keys) const {
  return std::max(rows(), divide_up(keys, size));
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

Blocks read_blocks(const foveal_blocks& given, std::int64_t keys, const BlockNames& names) {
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
  if (blocks.row_offsets.host == nullptr) return blocks;
  for (std::int64_t layout = 0; layout < blocks.layouts(); ++layout) {
    check_offsets(blocks, layout);
    if (blocks.columns.host != nullptr) check_columns(blocks, layout, blocks.column_count(keys));
  }
  return blocks;
}

}  // namespace foveal::core
