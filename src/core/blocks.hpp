// Block layouts: which blocks of keys each block of queries sees.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <vector>

#include "core/tensor.hpp"

namespace foveal::core {

// The tensors' axes are [head, channel], with a layout for a head.
struct Blocks {
  Tensor row_offsets, columns;
  std::int64_t size = 0;

  explicit operator bool() const { return static_cast<bool>(row_offsets); }
  [[nodiscard]] std::int64_t layouts() const { return row_offsets.shape[head_axis]; }
  [[nodiscard]] std::int64_t rows() const { return row_offsets.shape[channel_axis] - 1; }
  [[nodiscard]] std::int64_t most_listed() const { return columns.shape[channel_axis]; }
  // A layout is square, unless there are more keys than that.
  [[nodiscard]] std::int64_t column_count(std::int64_t keys) const;
  // For a layout in host memory.
  [[nodiscard]] std::vector<std::int64_t> listed(std::int64_t layout, std::int64_t row) const;
};

struct BlockNames {
  const char* row_offsets = "blocks.row_offsets";
  const char* columns = "blocks.columns";
  const char* block_size = "blocks.block_size";
};

// Checks all that the host can see.
Blocks read_blocks(const foveal_blocks& given, std::int64_t keys, const BlockNames& names = {});

void check_block_size(const char* name, std::int64_t size);
void check_covered_tokens(const char* name, std::int64_t rows, std::int64_t block_size);

}  // namespace foveal::core
