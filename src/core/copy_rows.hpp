#pragma once

#include <foveal/foveal.h>

#include <array>
#include <vector>

#include "core/cache.hpp"
#include "core/traits.hpp"

namespace foveal::core {

// foveal_copy_rows, validated. The rows pass through the scratch, so moves may overlap.
struct CopyRows {
  Cache source;
  Cache other;   // The destination, if that is not the source.
  Tensor moves;  // One for each sequence, with its four numbers as channels.
  Tensor status;
  std::int64_t rows = 1;

  static constexpr std::array parts{&Cache::k, &Cache::v, &Cache::k_scales, &Cache::v_scales};

  [[nodiscard]] const Cache& destination() const { return other.k ? other : source; }
  [[nodiscard]] std::int64_t move_count() const { return moves.shape[sequence_axis]; }
  // Of one of the parts in the scratch: [move, head, row, word].
  [[nodiscard]] Axes staged_shape(const Tensor& part) const;
  // A word for each row, which says whether its source exists, and then the parts.
  [[nodiscard]] std::uint64_t scratch_bytes() const;
  // Whether a run that starts there lies within the cache.
  [[nodiscard]] bool fits(const Cache& cache, std::int64_t sequence, std::int64_t position) const {
    return sequence >= 0 && sequence < cache.sequences() && position >= 0 &&
           position <= cache.most_keys() - rows;
  }

  template <class Self>
  static auto tensors(Self& self) {
    std::vector all{&self.moves, &self.status};
    for (auto* cache : {&self.source, &self.other})
      all.insert(all.end(),
                 {&cache->k, &cache->v, &cache->k_scales, &cache->v_scales, &cache->page_table});
    return all;
  }
  [[nodiscard]] Traits traits() const;
};

CopyRows validate(const foveal_copy_rows& given);

}  // namespace foveal::core
