// Dense masks, and their summaries.
//
// A summary has a word for 4 queries and 16 blocks of 64 keys. Bit b says that block b shows a key
// to one of the queries. Bit 16 + b says that it hides a key from one, or adds to a score.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <vector>

#include "core/arguments.hpp"
#include "core/traits.hpp"

namespace foveal::core {

inline constexpr std::int64_t summary_queries = FOVEAL_SUMMARY_QUERIES;
inline constexpr std::int64_t summary_keys = FOVEAL_SUMMARY_KEYS;
inline constexpr std::int64_t summary_blocks = 16;
inline constexpr std::int64_t summary_block_keys = summary_keys / summary_blocks;

struct Mask {
  Tensor values;
  bool adds_lowest_value = false;  // Of an additive mask's dtype, which otherwise hides a key.

  explicit operator bool() const { return static_cast<bool>(values); }
  // Of the row for a query. The mask repeats over the sequences and the heads.
  [[nodiscard]] Axes index_for(Axes query) const;
  [[nodiscard]] Axes summary_shape() const;
  // With 1 for the size of each axis that has no stride.
  [[nodiscard]] Mask without_repeats() const;
};

// With all its axes.
const Form& mask_form(bool is_packed);
Argument mask_argument(const foveal_tensor& given, bool is_packed);
Tensor read_mask_summary(const char* name, const foveal_tensor& given, const Mask& mask,
                         Access access);

// foveal_summarize_mask, validated.
struct SummarizeMask {
  Mask mask;
  Tensor summary;

  // A mask of one key stands for any number, so all blocks of its word are filled in.
  [[nodiscard]] std::int64_t keys() const {
    const std::int64_t given = mask.values.shape[channel_axis];
    return given == 1 ? summary_keys : given;
  }

  template <class Self>
  static auto tensors(Self& self) {
    return std::vector{&self.mask.values, &self.summary};
  }
  [[nodiscard]] static Traits traits() { return {}; }
};

SummarizeMask validate(const foveal_summarize_mask& given);

}  // namespace foveal::core
