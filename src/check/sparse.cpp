#include "check/sparse.hpp"

#include "core/arithmetic.hpp"

namespace foveal::check {

Blocks placed(Trial& trial, const BlockLayout& layout) {
  const auto copy = [&](const Tensor& source) {
    const auto* numbers = static_cast<const std::int32_t*>(source.host);
    return trial.tensor(FOVEAL_DTYPE_I32, {source.shape[0], source.shape[1]},
                        [&](const Index& at) { return numbers[at[0] * source.shape[1] + at[1]]; });
  };
  const Blocks& blocks = layout.blocks();
  return {.row_offsets = copy(blocks.row_offsets),
          .columns = copy(blocks.columns),
          .block_size = blocks.block_size};
}

Blocks random_blocks(Trial& trial, std::int64_t layouts, std::int64_t length,
                     std::uint32_t block_size, std::int64_t one_in) {
  const auto rows = core::divide_up<std::int64_t>(length, block_size);
  // Both keep the arena's -1 where they are not filled.
  const Blocks blocks{.row_offsets = trial.arena().place(FOVEAL_DTYPE_I32, {layouts, rows + 1}),
                      .columns = trial.arena().place(FOVEAL_DTYPE_I32, {layouts, rows * rows}),
                      .block_size = block_size};
  for (std::int64_t layout = 0; layout < layouts; ++layout) {
    std::vector<double> offsets{0};
    std::vector<double> columns;
    for (std::int64_t row = 0; row < rows; ++row) {
      for (const std::int64_t column : trial.random().permutation(rows)) {
        if (trial.random().one_in(one_in)) columns.push_back(static_cast<double>(column));
      }
      offsets.push_back(static_cast<double>(columns.size()));
    }
    trial.arena().fill(narrow(blocks.row_offsets, 0, layout, layout + 1), listed(1, offsets));
    trial.arena().fill(
        narrow(narrow(blocks.columns, 0, layout, layout + 1), 1, 0, std::ssize(columns)),
        listed(1, columns));
  }
  return blocks;
}

Tensor random_indices(Trial& trial, const Shape& shape, std::int64_t keys) {
  Random& random = trial.random();
  std::vector<std::int64_t> list;
  bool has_gaps = false;
  return trial.tensor(FOVEAL_DTYPE_I32, shape, [&](const Index& index) {
    const auto place = static_cast<std::size_t>(index[shape.size() - 1]);
    if (place == 0) {
      list = random.permutation(keys);
      if (random.one_in(3))
        list.resize(static_cast<std::size_t>(random.between(0, std::min(keys, shape.back()))));
      has_gaps = random.one_in(3);
    }
    return place >= list.size() || (has_gaps && random.one_in(4)) ? -1 : list[place];
  });
}

Tensor random_key_ranges(Trial& trial, const Shape& shape, std::int64_t keys) {
  Random& random = trial.random();
  std::int64_t begin = 0;
  return trial.tensor(FOVEAL_DTYPE_I32, shape, [&](const Index& index) {
    if (index[shape.size() - 1] == 0) return begin = random.between(-3, keys);
    return begin + random.between(-1, random.pick({std::int64_t{3}, keys}));
  });
}

}  // namespace foveal::check
