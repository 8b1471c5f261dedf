#include "core/faults.hpp"

#include <foveal/foveal.h>

#include <array>
#include <utility>
#include <vector>

#include "core/text.hpp"

namespace foveal::core {

std::string describe_faults(std::uint32_t faults) {
  constexpr auto meanings = std::to_array<std::pair<std::uint32_t, const char*>>({
      {FOVEAL_FAULT_KV_LENGTH,
       "kv_lengths holds a length that is negative or past the keys, or short of the new rows"},
      {FOVEAL_FAULT_Q_LENGTH, "q_lengths holds a length that is negative or past the queries"},
      {FOVEAL_FAULT_QUERY_OFFSET,
       "query_offsets holds an offset past the limit of 2^28 either way"},
      {FOVEAL_FAULT_Q_START, "q_starts falls, leaves the tokens, or gives a ring too many"},
      {FOVEAL_FAULT_PAGE, "page_table lists a page that is not in the pool"},
      {FOVEAL_FAULT_ROTARY_POSITION, "a position is outside the rotary tables"},
      {FOVEAL_FAULT_BLOCK_ROW,
       "the block layout has no row for a query, or row offsets that fall or pass its columns"},
      {FOVEAL_FAULT_BLOCK_COLUMN, "the block layout lists a column that is negative or too large"},
      {FOVEAL_FAULT_INDEX, "indices holds a negative number other than -1"},
      {FOVEAL_FAULT_SCORE,
       "a score is not finite: look for NaN or infinity in index_q, index_k and their weights"},
      {FOVEAL_FAULT_KV_START, "kv_starts falls, leaves the keys, or gives more than the mask has"},
      {FOVEAL_FAULT_VISIBLE_KEYS, "the mask shows a query more keys than max_visible_keys"},
      {FOVEAL_FAULT_MOVE, "moves names a sequence or a position that the cache does not have"},
      {FOVEAL_FAULT_NOT_FINITE,
       "a new key or value is NaN or infinite, which a cache of integers cannot hold"},
  });
  std::vector<const char*> found;
  for (const auto& [fault, meaning] : meanings) {
    if ((faults & fault) != 0) found.push_back(meaning);
    faults &= ~fault;
  }
  if (faults != 0) found.push_back("the status word has bits that no kernel sets: clear it first");
  return join(found, "; ");
}

}  // namespace foveal::core
