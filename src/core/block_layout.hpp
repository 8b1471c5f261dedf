// Builds block layouts in host memory.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <vector>

namespace foveal::core {

// Rows are sorted, and a layout that lists fewer blocks than another is padded with -1.
class BlockLayout {
 public:
  BlockLayout(const foveal_tensor& mask, std::uint32_t block_size);
  explicit BlockLayout(foveal_local_strided recipe);
  BlockLayout(BlockLayout&&) = default;  // A copy's views would be of the original.

  [[nodiscard]] const foveal_blocks& blocks() const { return blocks_; }

 private:
  template <class ListRow>
  void build(std::int64_t layouts, std::int64_t rows, std::uint32_t block_size, ListRow list_row);

  std::vector<std::int32_t> row_offsets_, columns_;
  foveal_blocks blocks_{};
};

}  // namespace foveal::core
