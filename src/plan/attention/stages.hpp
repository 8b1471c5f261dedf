// How a call of `attend` is shared out: its sequences over the two kernel families, and their keys
// over workgroups.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.hpp"

namespace foveal::plan {

// Whether each sequence goes to the family that suits its own length. That length may be only on
// the device, so both families run, and each skips the other's sequences.
inline bool is_ragged(const core::Attend& attend) {
  return attend.batch.is_packed() || attend.batch_invariant;
}

// The most queries of a sequence for which the few-row kernel is the better one.
std::int64_t short_sequence_tokens(const core::Attend& attend, const Kernel& few_rows);

// Whether a call that the signature covers may have enough work for the kernel's tall tiles.
bool may_need_tall_tiles(const core::Attend& signature, const Kernel& most_rows);

// Tiles of rows, along the three axes of a grid. A packed one has a single sequence, with the row
// tiles of all.
struct TileGrid {
  std::int64_t head_groups = 0;
  std::int64_t row_tiles = 0;
  std::int64_t sequences = 0;
};

// One kernel's part of a call.
struct Stage {
  const Kernel* kernel = nullptr;
  std::uint32_t flags = 0;  // Which sequences it skips, and what of it is packed.
  TileGrid grid;
  TileGrid skipped;         // At the start of each axis, for another stage.
  std::int64_t tokens = 0;  // Of a sequence of the grid.
  std::int64_t splits = 1;
  std::int64_t reduced_splits = 1;  // The number that sets the order in which they are added.
  std::int64_t split_keys = 0;      // The most that one split can get.
  std::uint32_t min_split_keys = 0;
  core::Axes partial_rows{};  // [sequence, head, token, 1]

  [[nodiscard]] std::int64_t tiles() const {
    return grid.head_groups * grid.row_tiles * grid.sequences;
  }
  [[nodiscard]] std::int64_t heads() const { return grid.head_groups * kernel->group_heads; }
  // Those of `tokens` that its row tiles reach.
  [[nodiscard]] std::int64_t covered_tokens() const;
  // Of a sequence. Where it skips the long ones, the others are mostly decode steps.
  [[nodiscard]] std::int64_t usual_tokens() const;
  // The most that `keys` keys are worth.
  [[nodiscard]] std::int64_t worthwhile_splits(std::int64_t keys) const;
};

std::vector<Stage> stages_of(const Choice& choice, const core::Attend& call);

// The most rows x splits of any call that the signature covers, counting only stages that split.
std::int64_t most_partial_rows(const Choice& choice, const core::Attend& signature);

}  // namespace foveal::plan
