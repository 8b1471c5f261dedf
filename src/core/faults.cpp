#include "core/faults.hpp"

#include <foveal/foveal.h>

#include <array>
#include <utility>
#include <vector>

#include "core/text.hpp"

namespace foveal::core {

std::string describe_faults(std::uint32_t faults) {
  constexpr auto meanings = std::to_array<std::pair<std::uint32_t, const char*>>({
      {FOVEAL_FAULT_KV_LENGTH, "kv_lengths holds a length that is negative or past the keys"},
      {FOVEAL_FAULT_Q_LENGTH, "q_lengths holds a length that is negative or past the queries"},
      {FOVEAL_FAULT_QUERY_OFFSET,
       "query_offsets holds an offset past the limit of 2^28 either way"},
  });
  std::vector<const char*> found;
  for (const auto& [fault, meaning] : meanings) {
    if ((faults & fault) != 0) found.push_back(meaning);
  }
  return join(found, "; ");
}

}  // namespace foveal::core
