#include <algorithm>

#include "core/arguments.hpp"
#include "core/arithmetic.hpp"
#include "core/blocks.hpp"
#include "core/limits.hpp"
#include "tensors.hpp"

namespace foveal::fuzz {
namespace {

using Keeps = std::function<bool(std::int64_t layout, std::int64_t row, std::int64_t column)>;

// It has to pass the checks of a call, and list just the blocks that `keeps` does.
void expect_layout(foveal_block_layout* built, std::int64_t columns, const Keeps& keeps) {
  const std::shared_ptr<foveal_block_layout> owner(built, foveal_release_block_layout);
  const Blocks& given = *foveal_block_layout_blocks(built);
  const core::Blocks blocks = core::read_blocks(given);
  core::check_layout(blocks, columns * given.block_size, {});
  for (std::int64_t layout = 0; layout < blocks.layouts(); ++layout) {
    for (std::int64_t row = 0; row < blocks.rows(); ++row) {
      std::vector<std::int64_t> kept;
      for (std::int64_t column = 0; column < columns; ++column) {
        if (keeps(layout, row, column)) kept.push_back(column);
      }
      expect(blocks.listed(layout, row) == kept, "a layout has the blocks that it was asked for");
    }
  }
}

bool build_from_mask(Choices& choices, std::uint32_t block_size) {
  Tensors tensors(choices, Memory::real);
  Shape shape{choices.between(1, 3), choices.between(0, 9), choices.between(0, 9)};
  if (choices.one_in(2)) shape.erase(shape.begin());
  const Tensor mask = tensors.integers(shape, 0, 2, FOVEAL_DTYPE_BOOL);
  foveal_block_layout* built = nullptr;
  if (!accepted(foveal_block_layout_from_mask(&mask, block_size, &built))) return false;
  const core::Form form{3, {core::head_axis, core::token_axis, core::channel_axis}, "a mask"};
  const core::Tensor view = core::Argument("mask", mask, core::trailing_axes(form, mask.rank));
  expect_layout(built, view.shape.back(), [&](auto layout, auto row, auto column) {
    return view.host_element({0, layout, row, column}) != 0;
  });
  return true;
}

bool build_local_strided(Choices& choices, std::uint32_t block_size) {
  const LocalStrided recipe{.struct_size = sizeof recipe,
                            .block_size = block_size,
                            .length = choices.mostly(choices.between(0, 700)),
                            .local_blocks = choices.mostly(choices.between(1, 5)),
                            .stride = choices.mostly(choices.between(0, 9)),
                            .layouts = choices.mostly(choices.between(0, 5))};
  // What lies between the small and the refused takes seconds.
  const auto is_slow = [](std::int64_t size) { return size > 1100 && size <= core::max_length; };
  if (is_slow(recipe.length) || is_slow(recipe.layouts)) return false;
  foveal_block_layout* built = nullptr;
  if (!accepted(foveal_block_layout_local_strided(&recipe, &built))) return false;
  const std::int64_t step =
      std::max<std::int64_t>(1, recipe.stride / std::max<std::int64_t>(recipe.layouts, 1));
  const auto rows = core::divide_up<std::int64_t>(recipe.length, block_size);
  expect_layout(built, rows, [&](auto layout, auto row, auto column) {
    const bool is_strided = recipe.stride != 0 && (column + 1 + layout * step) % recipe.stride == 0;
    return column <= row && (row - column < recipe.local_blocks || is_strided);
  });
  return true;
}

}  // namespace

bool fuzz_layout(Input input) {
  Choices choices(input);
  const auto size = static_cast<std::uint32_t>(choices.mostly(choices.pick({16, 32, 64, 128})));
  return (choices.one_in(2) ? build_from_mask : build_local_strided)(choices, size);
}

}  // namespace foveal::fuzz
