// Block layouts, index lists and key ranges in a trial's memory.
#pragma once

#include "check/trial.hpp"

namespace foveal::check {

// A copy of a layout that is in host memory.
Blocks placed(Trial& trial, const BlockLayout& layout);

// Square, with each block listed by chance, and with shuffled rows.
Blocks random_blocks(Trial& trial, std::int64_t layouts, std::int64_t length,
                     std::uint32_t block_size, std::int64_t one_in);

// Lists of distinct keys below `keys`, in no order, with -1 here and there or only at the end.
Tensor random_indices(Trial& trial, const Shape& shape, std::int64_t keys);

// Ranges in no order, of which some are empty, and some reach past either end of the keys.
Tensor random_key_ranges(Trial& trial, const Shape& shape, std::int64_t keys);

}  // namespace foveal::check
