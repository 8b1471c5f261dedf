// Cuts the query rows of `attend` into tiles. Rows share a tile only if they share their keys: the
// heads of a KV group that have the same block layout, and tokens of the same block row.
//
// A sequence's tiles depend on nothing but its own lengths.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/attend.hpp"
#include "cpu/lengths.hpp"

namespace foveal::cpu {

using core::KeyRange;

struct Sequence {
  std::int64_t index;
  TokenSpan queries;
  std::int64_t first_key;  // Among packed keys.
  std::int64_t kv_length, query_offset;
  std::int64_t first_tile, token_tiles;
  std::int64_t queries_before;  // Of all earlier sequences.
};

// Its rows are its tokens times its heads, heads fastest.
struct RowTile {
  const Sequence* sequence;
  std::int64_t kv_head;
  std::int64_t first_head, head_step, heads;
  std::int64_t first_token, tokens;  // Of the sequence's own.

  [[nodiscard]] std::size_t rows() const { return static_cast<std::size_t>(tokens * heads); }
  [[nodiscard]] std::int64_t position_of(std::int64_t token) const {
    return sequence->query_offset + first_token + token;
  }
  // In the tensors. A packed one has no stride between sequences.
  [[nodiscard]] core::Axes index_of(std::int64_t token, std::int64_t head) const {
    return {sequence->index, first_head + head * head_step,
            sequence->queries.first + first_token + token, 0};
  }

  [[nodiscard]] KeyRange visible_keys(const core::Attend& call, std::int64_t token) const {
    return call.visible_keys(sequence->kv_length, position_of(token), index_of(token, 0));
  }

  // Calls `visit(row, token, index)`.
  template <class Visit>
  void for_each_row(const Visit& visit) const {
    std::size_t row = 0;
    for (std::int64_t token = 0; token < tokens; ++token) {
      for (std::int64_t head = 0; head < heads; ++head) visit(row++, token, index_of(token, head));
    }
  }
};

struct TileShape {
  std::int64_t head_step;      // Heads this far apart share a layout.
  std::int64_t heads, tokens;  // At most.
  std::int64_t head_tiles;     // For one KV head.

  explicit TileShape(const core::Attend& call);
};

class RowTiles {
 public:
  explicit RowTiles(const core::Attend& call);

  void read_lengths(Executor& executor);

  [[nodiscard]] std::span<const Sequence> sequences() const { return sequences_; }
  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] std::int64_t queries() const { return queries_; }
  // A KV head's tiles are neighbours, so threads share its keys in their caches. Late tokens see
  // the most keys, and come first. A tile may have no rows.
  [[nodiscard]] RowTile at(std::int64_t number) const;

 private:
  // A sequence whose starts are bad has no keys.
  [[nodiscard]] KeyRange keys_of(Executor& executor, std::int64_t sequence) const;
  // The tokens that the first tile lacks, so that no tile straddles two block rows.
  [[nodiscard]] std::int64_t lead_of(const Sequence& sequence) const;

  const core::Attend& call_;
  TileShape shape_;
  std::vector<TokenSpan> packed_spans_;
  std::vector<Sequence> sequences_;
  std::int64_t count_ = 0;
  std::int64_t queries_ = 0;
};

}  // namespace foveal::cpu
