// Where keys lie in a cache: in order, in a ring, or in the pages of a pool.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/cache.hpp"
#include "cpu/walk.hpp"

namespace foveal::cpu {

// On the entry and token axes of a cache's tensors. A pool has pages where others have entries.
struct Slot {
  std::int64_t entry, token;
};

class SlotFinder {
 public:
  SlotFinder(const core::Cache& cache, std::int64_t entry);

  // None for a page that is not in the pool.
  [[nodiscard]] std::optional<Slot> find(std::int64_t position) const;

 private:
  std::int64_t entry_, ring_slots_, pages_;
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
void locate(const core::Attend& call, const Entry& entry, std::int64_t kv_head, Crew& crew,
            KeyTile& tile);

}  // namespace foveal::cpu
