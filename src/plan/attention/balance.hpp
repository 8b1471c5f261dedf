// Shares prefill's work evenly over the cores, as stream-K does for a matrix product.
//
// Tiles of equal length run in rounds, and a last partial round leaves cores idle. So the tiles of
// that round have their keys split, and their pieces go to each core as it comes free. The others
// run whole, and need no scratch and no reduction.
#pragma once

#include <vector>

#include "plan/attention/stages.hpp"

namespace foveal::plan {

struct Balance {
  std::vector<Stage> stages;
  double time = 0;  // An estimate, in the time that a tile of the usual height takes for one key.
};

// `whole` has the splits that fill the device at most once, and is kept unless others gain enough.
Balance balance(const Stage& whole, std::int64_t tile_keys, std::int64_t most_splits);

// The most rows x splits that `balance` leaves to be reduced.
std::int64_t most_balanced_rows(const Kernel& kernel);

}  // namespace foveal::plan
