// The indexer's scores, for a few tokens and a run of blocks.
#pragma once

#include <cstdint>

#include "core/select.hpp"
#include "cpu/lengths.hpp"

namespace foveal::cpu {

inline constexpr std::int64_t run_blocks = 512;

// The queries of a sequence.
struct IndexQueries {
  std::int64_t sequence = 0;
  std::int64_t count = 0;
  std::int64_t first_position = 0;

  static IndexQueries read(const core::Select& call, Executor& executor, std::int64_t sequence);
  // 0 for padding.
  [[nodiscard]] std::int64_t seen_tokens(std::int64_t token) const;
};

// The most tokens that are scored together.
std::int64_t scored_tokens(const core::Select& call);

// Returns a row for each token, in the workspace, for the blocks from `first_block` on. What a
// token does not see is undefined.
Matrix score_run(const Simd& simd, Workspace& own, const core::Select& call,
                 const IndexQueries& queries, TokenSpan tokens, std::int64_t first_block);

}  // namespace foveal::cpu
