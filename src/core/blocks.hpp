// Block layouts: which blocks of keys each block of queries sees.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/tensor.hpp"

namespace foveal::core {

// The tensors' axes are [head, channel], with a layout for a head.
// Of queries in their sequence.
struct Positions {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

struct Blocks {
  Tensor row_offsets, columns;
  std::int64_t size = 0;

  explicit operator bool() const { return static_cast<bool>(row_offsets); }
  [[nodiscard]] std::int64_t layouts() const { return row_offsets.shape[head_axis]; }
  [[nodiscard]] std::int64_t rows() const { return row_offsets.shape[channel_axis] - 1; }
  [[nodiscard]] std::int64_t most_listed() const { return columns.shape[channel_axis]; }
  // A layout is square, unless there are more keys than that.
  [[nodiscard]] std::int64_t column_count(std::int64_t keys) const;
  // That hold any of these queries, ascending.
  [[nodiscard]] std::vector<std::int64_t> rows_of(std::span<const Positions> queries) const;
  // For a layout in host memory.
  [[nodiscard]] std::vector<std::int64_t> listed(std::int64_t layout, std::int64_t row) const;
};

struct BlockNames {
  const char* row_offsets = "blocks.row_offsets";
  const char* columns = "blocks.columns";
  const char* block_size = "blocks.block_size";
};

Blocks read_blocks(const foveal_blocks& given, const BlockNames& names = {});
// Checks what the host can see of a layout. Of a large one that is only the rows of the queries, if
// those are known, as a decode step would otherwise take time for the whole context.
void check_layout(const Blocks& blocks, std::int64_t keys,
                  std::optional<std::span<const Positions>> queries);

void check_block_size(const char* name, std::int64_t size);
void check_covered_tokens(const char* name, std::int64_t rows, std::int64_t block_size);

}  // namespace foveal::core
