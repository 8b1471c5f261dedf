// Where keys lie in a cache: in order, in a ring, or in the pages of a pool.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/cache.hpp"
#include "cpu/key_iterator.hpp"

namespace foveal::cpu {

// On the sequence and token axes of a cache's tensors. A pool has pages where others have
// sequences.
struct Slot {
  std::int64_t sequence, token;
};

class SlotFinder {
 public:
  SlotFinder(const core::Cache& cache, std::int64_t sequence);

  // None for a page that is not in the pool.
  [[nodiscard]] std::optional<Slot> find(std::int64_t position) const;

 private:
  std::int64_t sequence_, ring_slots_, pages_;
  int page_bits_;
  const std::byte* page_numbers_;
  std::ptrdiff_t page_number_step_bytes_;
};

struct KeyTile {
  KeyList list;
  bool needs_mask;
  StoredRows k, v;
};

// Finds the rows of the tile's list, from which it drops the keys of bad pages.
void locate(const core::Attend& call, const Sequence& sequence, std::int64_t kv_head,
            Executor& executor, KeyTile& tile);

}  // namespace foveal::cpu
