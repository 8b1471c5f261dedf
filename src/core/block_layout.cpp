#include "core/block_layout.hpp"

#include <algorithm>

#include "core/arguments.hpp"
#include "core/arithmetic.hpp"
#include "core/blocks.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

void check_fits(double numbers) {
  require(numbers <= static_cast<double>(max_length),
          "the layouts could take {:.3g} numbers, and the limit is 2^28", numbers);
}

foveal_tensor view_of(const std::vector<std::int32_t>& numbers, std::int64_t layouts) {
  return {.host = numbers.data(),
          .dtype = FOVEAL_DTYPE_I32,
          .rank = 2,
          .shape = {layouts, std::ssize(numbers) / layouts},
          .flags = FOVEAL_TENSOR_READ_ONLY};
}

}  // namespace

// list_row(layout, row, keep) calls keep(column) for each block of the row.
template <class ListRow>
void BlockLayout::build(std::int64_t layouts, std::int64_t rows, std::uint32_t block_size,
                        ListRow list_row) {
  std::vector<std::vector<std::int32_t>> listed(static_cast<std::size_t>(layouts));
  std::size_t most_listed = 0;
  for (std::int64_t layout = 0; layout < layouts; ++layout) {
    std::vector<std::int32_t>& own = listed[static_cast<std::size_t>(layout)];
    row_offsets_.push_back(0);
    for (std::int64_t row = 0; row < rows; ++row) {
      list_row(layout, row,
               [&](std::int64_t column) { own.push_back(static_cast<std::int32_t>(column)); });
      row_offsets_.push_back(static_cast<std::int32_t>(own.size()));
    }
    most_listed = std::max(most_listed, own.size());
  }
  for (std::vector<std::int32_t>& own : listed) {
    own.resize(most_listed, -1);
    columns_.insert(columns_.end(), own.begin(), own.end());
  }
  blocks_ = {view_of(row_offsets_, layouts), view_of(columns_, layouts), block_size};
}

BlockLayout::BlockLayout(const foveal_tensor& mask, std::uint32_t block_size) {
  constexpr Form form{
      3, {head_axis, token_axis, channel_axis}, "[layouts, block rows, block columns]"};
  check_block_size("block_size", block_size);
  const Tensor kept = Argument("mask", mask, trailing_axes(form, std::max(mask.rank, 2U)))
                          .required()
                          .of_dtype({FOVEAL_DTYPE_BOOL});
  require(kept.host != nullptr || kept.is_empty(), "mask has to be in host memory");
  const std::int64_t layouts = kept.shape[head_axis];
  const std::int64_t rows = kept.shape[token_axis];
  const std::int64_t columns = kept.shape[channel_axis];
  check_range("the number of layouts", layouts, 1, max_heads);
  check_covered_tokens("mask", rows, block_size);
  check_fits(static_cast<double>(layouts * rows) * static_cast<double>(columns + 1));
  build(layouts, rows, block_size, [&](std::int64_t layout, std::int64_t row, auto keep) {
    for (std::int64_t column = 0; column < columns; ++column) {
      if (kept.host_element({0, layout, row, column}) != 0) keep(column);
    }
  });
}

BlockLayout::BlockLayout(foveal_local_strided recipe) {
  if (recipe.layouts == 0) recipe.layouts = 1;
  check_block_size("block_size", recipe.block_size);
  check_range("length", recipe.length, 0, max_length);
  check_range("local_blocks", recipe.local_blocks, 1, max_length);
  check_range("stride", recipe.stride, 0, max_length);
  check_range("layouts", recipe.layouts, 1, max_heads);
  const auto rows = divide_up<std::int64_t>(recipe.length, recipe.block_size);
  const std::int64_t stride = recipe.stride;
  const std::int64_t mean_row =
      std::min(recipe.local_blocks, rows) + (stride != 0 ? rows / (2 * stride) : 0);
  check_fits(static_cast<double>(recipe.layouts * rows) * static_cast<double>(mean_row + 1));

  const std::int64_t step = std::max<std::int64_t>(1, stride / recipe.layouts);
  build(recipe.layouts, rows, recipe.block_size,
        [&](std::int64_t layout, std::int64_t row, auto keep) {
          const std::int64_t first_local = std::max<std::int64_t>(row + 1 - recipe.local_blocks, 0);
          const std::int64_t first_strided =
              stride != 0 ? stride - 1 - layout * step % stride : first_local;
          for (std::int64_t column = first_strided; column < first_local; column += stride)
            keep(column);
          for (std::int64_t column = first_local; column <= row; ++column) keep(column);
        });
}

}  // namespace foveal::core
