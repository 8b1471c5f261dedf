// How a call of `attend` is shared out: its entries over the two kernel families, and their keys
// over workgroups.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.hpp"

namespace foveal::plan {

// Whether each entry goes to the family that suits its own length. That length may be only on the
// device, so both families run, and each skips the other's entries.
inline bool is_ragged(const core::Attend& attend) {
  return attend.batch.is_packed() || attend.batch_invariant;
}

// The most queries of an entry for which the few-row kernel is the better one.
std::int64_t short_entry_tokens(const core::Attend& attend, const Kernel& few_rows);

// Whether the call has so many rows that the kernel's tall tiles keep all cores busy.
bool fills_device_twice(const core::Attend& attend, const Kernel& most_rows);

// One kernel's part of a call.
struct Stage {
  const Kernel* kernel = nullptr;
  std::uint32_t flags = 0;  // Which entries it skips, and what of it is packed.
  std::int64_t head_groups = 0;
  std::int64_t entries = 0;    // Of its grid: one, if that is packed,
  std::int64_t tokens = 0;     // and their tokens.
  std::int64_t row_tiles = 0;  // Likewise.
  std::int64_t splits = 1;
  std::int64_t joined_splits = 1;  // The number that sets the order in which they are added.
  std::int64_t split_keys = 0;     // The most that one split can get.
  std::uint32_t min_split_keys = 0;
  core::Axes partial_rows{};  // [entry, head, token, 1]

  [[nodiscard]] std::int64_t tiles() const { return head_groups * row_tiles * entries; }
  // Of an entry. Where it skips the long ones, the others are mostly decode steps.
  [[nodiscard]] std::int64_t usual_tokens() const;
};

std::vector<Stage> stages_of(const Choice& choice, const core::Attend& call);

// The most rows x splits of any call that the signature covers, counting only stages that split.
std::int64_t most_partial_rows(const Choice& choice, const core::Attend& signature);

}  // namespace foveal::plan
