// `score`, `top_k`, and `select`, which is the one after the other.
#pragma once

#include <foveal/top_k.h>

#include <vector>

#include "core/batch.hpp"
#include "core/traits.hpp"
#include "core/tuning.hpp"

namespace foveal::core {

// All three, validated. Scores are [sequence, token, block]. They are the output of `score`, and
// the input of `top_k`, whose rows are sequences of one query with blocks of one token. `select`
// has them only in scratch.
struct Select {
  Tensor index_q, index_k, weights, scores, indices, status;
  Batch batch;
  std::int64_t blocks = 0;
  std::int64_t block_size = 1;
  std::int64_t chosen_blocks = 0;
  bool fill_budget = false;
  Tuning tuning;

  [[nodiscard]] std::int64_t heads() const { return index_q.shape[head_axis]; }
  [[nodiscard]] std::int64_t head_dim() const { return index_q.shape[channel_axis]; }
  // With an unfinished block.
  [[nodiscard]] std::int64_t most_keys() const;
  // The tokens that a query sees, or 0 if it is padding. For a batch on the host.
  [[nodiscard]] std::int64_t seen_tokens(std::int64_t sequence, std::int64_t token) const;

  template <class Self>
  static auto tensors(Self& self) {
    return std::vector{&self.index_q, &self.index_k,          &self.weights,         &self.scores,
                       &self.indices, &self.batch.kv_lengths, &self.batch.q_lengths, &self.status};
  }
  [[nodiscard]] Traits traits() const;
};

Select validate(const foveal_score& given);
Select validate(const foveal_top_k& given);
Select validate(const foveal_select& given);

// The length of a list that `select` gives.
std::int64_t checked_list_length(std::int64_t budget, std::int64_t block_size);

}  // namespace foveal::core
